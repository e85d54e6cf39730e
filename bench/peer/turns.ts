// Lets the sides take turns. Nothing else runs while one is timed.
import { startVisitors } from "../../test/support/visitors.js";
import { alternate } from "../support/timing.js";
import type { Choices } from "./choices.js";
import { timeChange, type Change } from "./stopwatch.js";

export interface Side {
  /** Sides that have the same site do not get ready while its last command runs. */
  site: object;
  getReady(): Promise<Change>;
}

/** An idle client sends a request every 6 s. */
const KEPT_ALIVE = { "keep-alive": 2, idle: 8 };

const seconds = (ms: number) => `${(ms / 1000).toFixed(2)} s`;

/** To save time, a side gets ready while the command of the side before it comes to its end. */
export async function takeTurns(rounds: number, sides: Record<string, Side>, choices: Choices) {
  let last: { site?: object; ended?: Promise<void> } = {};

  async function turn(name: string, { site, getReady }: Side): Promise<number> {
    if (last.site === site) await last.ended;
    const [change] = await Promise.all([getReady(), last.ended]);
    const hasCrowd = choices.variants.includes("kept-alive");
    const stop = hasCrowd ? await startVisitors({ url: new URL(change.urls[0]).origin, crowd: KEPT_ALIVE }) : null;
    const { ms, timeline, ended } = await timeChange(change, choices.timeline);
    const reported = ended.then(async ({ exitMs, longestWaitMs }) => {
      const visits = await stop?.();
      if (visits) timeline.push(`${visits.failures.length} of ${visits.requests} kept-alive requests failed`);
      const more = `it exited after ${seconds(exitMs)}, and the longest wait of a visitor was ${seconds(longestWaitMs)}`;
      console.error([`${name}: ${seconds(ms)} (${more})`, ...timeline].join("\n"));
    });
    last = { site, ended: reported };
    return ms;
  }

  const turns = Object.entries(sides).map(([name, side]) => [name, () => turn(name, side)] as const);
  const times = await alternate(rounds, Object.fromEntries(turns));
  await last.ended;
  return times;
}
