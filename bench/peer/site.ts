// What a side of the comparison can do. Each method gets ready, which is not timed, and returns the change to time.
import type { Running } from "../../test/support/cli-run.js";
import { timeToExit } from "../support/timing.js";
import type { Stage } from "./stage.js";
import type { Change } from "./stopwatch.js";

export interface Tool {
  /** Where visitors go. */
  origins(): string[];
  deploy(version: string): Running;
  rollBack(version: string): Running;
  /** Starts the live version again, with the variables that it is given now. */
  restart(version: string, variables: Record<string, string>): Running;
}

/** Keeps track of a tool's versions, which are v1, v2 and so on. It deploys the first. */
export async function openSite(stage: Stage, tool: Tool) {
  let [count, restarts] = [0, 0];
  let versions: { live?: string; previous?: string } = {};

  function changeTo(version: string, start: () => Running): Change {
    versions = { live: version, previous: versions.live };
    return { start, urls: tool.origins(), answer: { version } };
  }

  async function deploy(): Promise<Change> {
    const version = `v${++count}`;
    await stage.push(version);
    return changeTo(version, () => tool.deploy(version));
  }

  const deployNow = async () => void (await timeToExit((await deploy()).start));

  await deployNow();
  return {
    deploy,
    /** Goes back from a release that a deploy has made. */
    async rollBack(): Promise<Change> {
      if (!versions.previous) await deployNow();
      const { previous } = versions;
      const change = changeTo(previous, () => tool.rollBack(previous));
      versions = { live: previous };
      return change;
    },
    async restart(): Promise<Change> {
      const SETTING = `restart-${++restarts}`;
      const urls = tool.origins().map((origin) => `${origin}/env/SETTING`);
      return { start: () => tool.restart(versions.live, { SETTING }), urls, answer: { body: `"${SETTING}"` } };
    },
  };
}

export type Site = Awaited<ReturnType<typeof openSite>>;
