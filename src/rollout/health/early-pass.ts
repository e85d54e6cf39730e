// Finds the moment at which a new release begins to pass its checks, so that its first passing round does not wait for
// the next `interval`. Nothing that is seen here counts as a round.
import type { Check } from "../../contracts/config.js";
import { after } from "../../system/deadline.js";
import type { Reader } from "../world.js";
import type { CheckSuite } from "./proof.js";
import type { Verdict } from "./round.js";

const SHORTEST_PAUSE_MS = 40;
/** A pause is this share of the time waited so far. So the tries thin out, and stop after ten intervals. */
const SHARE_OF_WAIT = 0.1;
/** A pause is also this many times as long as the last reply took, which leaves a slow app to its work. */
const TIMES_LATENCY = 4;

/** A function, a command or a POST may be costly or change something, so only rounds run those. */
function isHarmless(check: Check): boolean {
  return check.kind === "http" && ["GET", "HEAD"].includes(check.method);
}

export class EarlyPass {
  private readonly startedAt: number;
  private isFound = false;

  constructor(
    private readonly reader: Reader,
    private readonly suite: CheckSuite,
  ) {
    this.startedAt = reader.world.clock.now();
  }

  /**
   * Waits `interval` after a round, and meanwhile gives `probe` the harmless checks that failed in it. The wait ends
   * early when they stop failing, but only once, and never after a round has passed.
   */
  async pauseAfter(round: Verdict, probe: (suite: CheckSuite) => Promise<Verdict>): Promise<void> {
    const { world, signal } = this.reader;
    const { clock, config } = world;
    const leftMs = after(clock, config.intervalMs);
    this.isFound ||= round.kind === "passed";
    const checks = this.suite.checks.filter((one, index) => isHarmless(one) && round.results[index]?.passed === false);
    for (let last = round; !this.isFound && checks.length > 0 && this.pauseMs(last) < leftMs();) {
      await clock.sleep(this.pauseMs(last), signal);
      last = await probe({ ...this.suite, checks });
      if (last.kind === "failed") continue;
      this.isFound = true;
      return;
    }
    await clock.sleep(Math.max(0, leftMs()), signal);
  }

  private pauseMs({ results }: Verdict): number {
    const waitedMs = this.reader.world.clock.now() - this.startedAt;
    const afterReplies = results.map(({ latencyMs }) => TIMES_LATENCY * latencyMs);
    return Math.ceil(Math.max(SHORTEST_PAUSE_MS, SHARE_OF_WAIT * waitedMs, ...afterReplies));
  }
}
