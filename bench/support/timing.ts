import { setTimeout as sleep } from "node:timers/promises";
import type { Running } from "../../test/support/cli-run.js";
import { get } from "../../test/support/load.js";

const POLL_MS = 5;

/** Runs each side once a round, and starts each round with the next side. A round is thrown away for each `warmUps`. */
export async function alternate<Name extends string, Sample>(
  rounds: number,
  sides: Record<Name, () => Promise<Sample>>,
  { warmUps = 0 } = {},
): Promise<Record<Name, Sample[]>> {
  const names = Object.keys(sides) as Name[];
  const samples = Object.fromEntries(names.map((name) => [name, [] as Sample[]])) as Record<Name, Sample[]>;
  for (let round = 0; round < warmUps + rounds; round++) {
    for (const turn of names.keys()) {
      const name = names[(round + turn) % names.length];
      const sample = await sides[name]();
      if (round >= warmUps) samples[name].push(sample);
    }
  }
  return samples;
}

/** From launch to exit. A command that fails is no sample. */
export async function timeToExit(start: () => Running): Promise<number> {
  const started = performance.now();
  const { code, stdout, stderr } = await start().finished;
  if (code !== 0) throw new Error(`A command exited with ${code}:\n${stderr}${stdout}`);
  return performance.now() - started;
}

/** From launch until a new connection to `url` is first answered by `version`. It also waits for the command's end. */
export async function timeToTraffic(start: () => Running, url: string, version: string): Promise<number> {
  const serves = async () => (await get(url).catch(() => null))?.version === version;
  if (await serves()) throw new Error(`${version} has the traffic already.`);
  const started = performance.now();
  const running = start();
  while (!(await serves())) {
    if (!running.isRunning()) throw new Error(`${version} never got the traffic:\n${running.output.stderr}`);
    await sleep(POLL_MS);
  }
  const elapsed = performance.now() - started;
  await timeToExit(() => running);
  return elapsed;
}
