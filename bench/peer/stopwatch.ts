// Times a command from its launch until a visitor gets what it was to bring.
import { setTimeout as sleep } from "node:timers/promises";
import type { Running } from "../../test/support/cli-run.js";
import { get } from "../../test/support/load.js";
import { timeToExit } from "../support/timing.js";

const VISITOR_EVERY_MS = 25;
const READ_EVERY_MS = 5;
const AFTER_EXIT_MS = 5000;

export interface Change {
  start: () => Running;
  /** The change is made when each of these has given the answer. */
  urls: string[];
  /** The version in the reply's header, or a part of its body. */
  answer: { version: string } | { body: string };
}

async function answers(url: string, answer: Change["answer"]): Promise<boolean> {
  const reply = await get(url).catch(() => null);
  if (reply?.status !== 200) return false;
  return "version" in answer ? reply.version === answer.version : reply.body.includes(answer.body);
}

/** Notes when each line of a command's output came. */
function followOutput({ output }: Running, note: (line: string) => void) {
  const read = { stdout: 0, stderr: 0 };
  const timer = setInterval(() => {
    for (const stream of ["stdout", "stderr"] as const) {
      const lines = output[stream].slice(read[stream]).match(/.*\n/g) ?? [];
      read[stream] = output[stream].lastIndexOf("\n") + 1;
      for (const line of lines) note(line.replace(/^\d{4}-\S+Z /, "").trim());
    }
  }, READ_EVERY_MS);
  return () => clearInterval(timer);
}

/** Visitors come at a steady rate, each on a new connection, so one who is held does not keep the next from coming. */
async function visitUntilAnswered(url: string, answer: Change["answer"], isTooLate: () => boolean) {
  const waitsMs: Promise<number>[] = [];
  let answeredAt: number | undefined;
  while (answeredAt === undefined && !isTooLate()) {
    const cameAt = performance.now();
    const visit = answers(url, answer).then((isRight) => {
      if (isRight) answeredAt ??= performance.now();
      return performance.now() - cameAt;
    });
    waitsMs.push(visit);
    await Promise.race([sleep(VISITOR_EVERY_MS), visit.then(() => answeredAt ?? sleep(VISITOR_EVERY_MS))]);
  }
  return { answeredAt, waitsMs };
}

/** Resolves once visitors have the change. The command goes on, and `ended` rejects if it then fails. */
export async function timeChange({ start, urls, answer }: Change, hasTimeline: boolean) {
  for (const url of urls) if (await answers(url, answer)) throw new Error(`${url} has the change already.`);
  const timeline: string[] = [];
  const launchedAt = performance.now();
  const note = (line: string) =>
    timeline.push(`${((performance.now() - launchedAt) / 1000).toFixed(2).padStart(8)}  ${line.slice(0, 200)}`);
  const running = start();
  const stopFollowing = hasTimeline ? followOutput(running, note) : () => {};
  let deadline = Infinity;
  const exit = timeToExit(() => running);
  exit.then(
    () => (deadline = performance.now() + AFTER_EXIT_MS),
    () => (deadline = 0),
  );

  const waits: Promise<number>[] = [];
  let ms = 0;
  try {
    for (const url of urls) {
      const { answeredAt, waitsMs } = await visitUntilAnswered(url, answer, () => performance.now() > deadline);
      if (answeredAt === undefined) {
        await exit;
        throw new Error(
          `${url} never gave ${JSON.stringify(answer)}:\n${running.output.stderr}${running.output.stdout}`,
        );
      }
      ms = answeredAt - launchedAt;
      waits.push(...waitsMs);
    }
    if (hasTimeline) note("A VISITOR HAS IT");
  } finally {
    stopFollowing();
  }
  const ended = Promise.all([exit, Promise.all(waits)]).then(([exitMs, waitsMs]) => ({
    exitMs,
    longestWaitMs: Math.max(...waitsMs),
  }));
  return { ms, timeline, ended };
}
