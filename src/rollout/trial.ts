// Watching an unproven green whenever no step does, so that nothing which the run waits for can hide an outage.
import { isDoneWithin } from "../system/deadline.js";
import { formatDuration } from "../system/durations.js";
import { isAllOn } from "./decision/view.js";
import { greenOnTrial, hasTraffic, label, withRole } from "./model/queries.js";
import { isBalancer } from "./model/shares.js";
import type { Release } from "./model/state.js";
import type { OutageClock } from "./outage-clock.js";
import { probeForAny, rejection, wasNotAsked } from "./probe.js";
import { suiteFor } from "./proof.js";
import { readRouting } from "./routing.js";
import type { Session } from "./session.js";
import { aside, type Reader } from "./world.js";

const SHORTEST_PAUSE_MS = 50;

/** Green, unless it is known not to be what the address leads to yet. An `up` may detach before it attaches. */
function greenToWatch({ state, world, moving }: Session): Release | undefined {
  return moving === "under way" && world.router.routesByUp ? undefined : greenOnTrial(state);
}

/**
 * Whose failure it is, while a move has not been seen to land: a blue that fails is no reason to give that move up. The
 * holder and blue itself are asked on the side, and an answer counts in the round in which it comes.
 */
class Blame {
  private readonly asking = new Map<string, Promise<unknown>>();
  private findings: { holder?: "green" | "elsewhere"; blue?: "passes" | "fails" } = {};

  constructor(
    private readonly session: Session,
    private readonly reader: Reader,
    private readonly outage: OutageClock,
  ) {}

  async isGreens(): Promise<boolean> {
    const { session, reader, outage } = this;
    const { clock, router } = session.world;
    const { id } = outage.release;
    // Behind a balancer, the round has asked blue.
    if (hasTraffic(session.state, id) || session.moving === "done" || isBalancer(router)) return true;
    const blue = withRole(session.state, "live");
    this.ask("holder", async () => {
      const routing = router.read && (await readRouting(reader));
      if (routing && routing.kind !== "unknown") this.findings.holder = isAllOn(routing, id) ? "green" : "elsewhere";
    });
    this.ask("blue", async () => {
      const verdict = blue && (await probeForAny(reader, blue, await suiteFor(reader, blue)));
      if (verdict && !wasNotAsked(verdict)) this.findings.blue = verdict.kind === "passed" ? "passes" : "fails";
    });
    const waitMs = Math.max(SHORTEST_PAUSE_MS, Math.min(outage.pauseMs(), outage.leftMs));
    await isDoneWithin(clock, waitMs, Promise.all(this.asking.values()), reader.signal);
    const { findings } = this;
    this.findings = {};
    if (findings.holder) return findings.holder === "green";
    // With nothing to go by, a rollback takes it that the release it is leaving is the one at fault.
    return findings.blue ? findings.blue === "passes" : session.state.run?.command !== "rollback";
  }

  private ask(what: string, question: () => Promise<void>): void {
    if (!this.asking.has(what))
      this.asking.set(
        what,
        question()
          .catch(() => undefined)
          .finally(() => this.asking.delete(what)),
      );
  }
}

/**
 * Makes the rounds whenever no step does: during a move, a hook, a lookup or a wait for the store. Once green has failed
 * for `maxOutage`, it raises the session's alarm, which cuts short whatever is being waited for.
 */
export async function watchBetweenSteps(session: Session, outage: OutageClock, signal: AbortSignal): Promise<void> {
  const { clock } = session.world;
  const { release } = outage;
  const reader = aside(session, signal);
  const blame = new Blame(session, reader, outage);
  const suite = await suiteFor(reader, release);
  for (;;) {
    await clock.sleep(Math.max(SHORTEST_PAUSE_MS, outage.pauseMs()), reader.signal);
    const { lastAt } = outage;
    const isOurs = (): boolean => !outage.isInUse && outage.lastAt === lastAt;
    if (!isOurs()) continue;
    const round = greenToWatch(session) && (await outage.probe(reader, suite));
    const isDown = round !== undefined && round.kind !== "passed" && !round.isEarlier && (await blame.isGreens());
    if (!isOurs()) continue;
    outage.count(isDown);
    outage.forgive();
    if (!isDown || !greenToWatch(session)) continue;
    session.seen.forgetPasses();
    if (outage.leftMs > 0) continue;
    const message = `${label(release)} failed through the address for ${formatDuration(outage.outageMs)}: ${round.reason}.`;
    session.raiseAlarm(rejection("failed-under-traffic", message, round, "rolled-back"));
    return;
  }
}
