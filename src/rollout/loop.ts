// The loop: read the router, let the pure decision choose a step, perform it, and repeat until nothing is left.
import { CutoverError, toCutoverError } from "../contracts/errors.js";
import { finishRun, withStateOfProduction } from "./conclusion.js";
import { decide } from "./decision/decide.js";
import type { Conclusion, Decision } from "./decision/step.js";
import { runInHand, type Goal, type Routing, type View } from "./decision/view.js";
import { greenOf, greenOnTrial, isTrafficInPlay } from "./model/queries.js";
import type { Run } from "./model/state.js";
import { OutageClock } from "./outage-clock.js";
import { BRIEF_MS } from "./patience.js";
import { failRun, take } from "./perform.js";
import { observeRouting } from "./routing.js";
import type { Session } from "./session.js";
import { addressCallHash } from "./steps/address.js";
import { liftIdleHolds } from "./steps/hold.js";
import { newStopRequest, stoppable } from "./stop-requests.js";
import { watchBetweenSteps } from "./trial.js";
import { withSignal } from "./world.js";

/** Far more than any run takes. It turns a fault in the decision into an error instead of an endless loop. */
export const STEP_LIMIT = 5000;

export async function drive(session: Session, goal: Goal): Promise<Conclusion> {
  session.seen.beginRun();
  const run = runInHand(session.state, goal);
  if (run?.failure) session.diagnostics.recall(run.id);
  session.isDriving = run !== null;
  session.reviewHurry();
  try {
    return await new Loop(session, goal).run();
  } catch (error) {
    throw run && !session.lifetime.aborted ? await withStateOfProduction(session, toCutoverError(error)) : error;
  } finally {
    session.isDriving = false;
    session.patience.isBrief = false;
    session.reviewHurry();
  }
}

/** One call of `drive`. */
class Loop {
  private readonly addressCall: string;
  /** A record takes no time and moves nothing, so the router need not be read again after one. */
  private knownRouting: Routing | null = null;
  private hasReadBeforeTearDown = false;
  private watching: { release: string; ended: AbortController } | null = null;

  constructor(
    private readonly session: Session,
    private readonly goal: Goal,
  ) {
    this.addressCall = addressCallHash(session);
  }

  async run(): Promise<Conclusion> {
    try {
      for (let count = 0; count < STEP_LIMIT; count++) {
        const conclusion = await this.turn().catch((error: unknown) => this.recover(error));
        if (conclusion) return conclusion;
      }
    } finally {
      this.watching?.ended.abort("the run has ended");
    }
    throw new CutoverError("no-progress", `The run was stopped after ${STEP_LIMIT} steps.`, {
      hint: "Run `cutover resume`.",
    });
  }

  private async turn(): Promise<Conclusion | undefined> {
    const { session } = this;
    session.lifetime.throwIfAborted();
    const alarm = session.takeAlarm();
    if (alarm && greenOnTrial(session.state)) await failRun(session, alarm);
    this.watchGreen(greenOnTrial(session.state)?.id);
    liftIdleHolds(session);
    session.signal.throwIfAborted();

    const looked = await this.look();
    session.alarm.throwIfAborted();
    if (!looked) return undefined;
    const { view, stop } = looked;
    const step = stop ?? decide(view);
    if (step.kind === "finish") return finishRun(session, view, step.conclusion);
    if (step.kind === "pause") return step.conclusion;
    if (step.kind === "give-up") throw step.error;
    if (step.kind === "route" && step.phase === "forward") this.watchGreen(step.release.id);
    const { signal, world } = session;
    const startedAt = world.clock.now();
    await (step.kind === "record" ? session.record(step.entry) : take(session, step));
    const wasQuick = signal === session.signal && world.clock.now() - startedAt < BRIEF_MS;
    this.knownRouting = step.kind === "record" && wasQuick ? view.routing : null;
    return undefined;
  }

  /** An alarm and a lease that ran out cut a turn short, but not the run. */
  private async recover(error: unknown): Promise<undefined> {
    const { session } = this;
    this.knownRouting = null;
    session.lifetime.throwIfAborted();
    if (session.alarm.aborted && error === session.alarm.reason) return undefined;
    await session.outlastLapse(error).catch((next: unknown) => {
      if (!session.alarm.aborted || next !== session.alarm.reason) throw next;
    });
    return undefined;
  }

  /** Undefined if a request to stop cut it short. */
  private look(): Promise<{ view: View; stop: Decision | null } | undefined> {
    const { session, goal, addressCall } = this;
    const { world, state, seen, leasedAt } = session;
    const { clock, config, router } = world;
    const run = runInHand(state, goal);
    const phase = run?.outcome !== null ? "clean-up" : run.failure ? "back" : "forward";
    return stoppable(session, { kind: "look", phase }, async (signal) => {
      const now = clock.now();
      const routing = this.knownRouting ?? (await this.readRouter(run, signal));
      // Read after the router, so that next to no time passes between this and a record that commits the run.
      const request = run && (await newStopRequest(session, signal));
      const [wallTime, random] = [clock.date().getTime(), clock.randomId(6)];
      return {
        view: { goal, state, config, router, routing, seen, now, wallTime, leasedAt, random, addressCall },
        stop: request && { kind: "record", phase, entry: { type: "stop-requested", request } },
      };
    });
  }

  private async readRouter(run: Run | null, signal: AbortSignal): Promise<Routing> {
    const { session } = this;
    const { patience, world, state } = session;
    // A destroy reads it once: from then on, it is itself what changes the routing.
    if (run?.command === "destroy" && (this.hasReadBeforeTearDown || run.failure || run.outcome !== null))
      return { kind: "known", split: {}, machines: [] };
    const isOnTrial = greenOnTrial(state) !== undefined;
    const isRollingBack = run?.stop?.command === "rollback" || (run?.command === "rollback" && run.outcome === null);
    patience.isBrief = isOnTrial || isRollingBack;
    const hasTime = patience.upTo(Infinity)() > 0;
    const routing = await observeRouting(withSignal(session, signal));
    session.routingReadAt = world.clock.now();
    this.hasReadBeforeTearDown = true;
    // Unless machines keep their own addresses, a rebuilt one cannot be checked until a lookup says where it is.
    patience.isBrief = isOnTrial || (isRollingBack && world.compute.keepsOwnAddress === true);
    if (routing.kind === "unknown" && hasTime && run?.outcome === null && isTrafficInPlay(state)) {
      const message = "The cloud did not say who has the address, so the run went by its checks.";
      world.emit({ type: "warning", message });
    }
    return routing;
  }

  /** Keeps the outage clock running for this release, and for no other. */
  private watchGreen(id: string | undefined): void {
    const { session } = this;
    if (!session.isDriving || id === this.watching?.release) return;
    this.watching?.ended.abort("green is no longer on trial");
    const green = id === undefined ? undefined : greenOf(session.state);
    this.watching = green ? { release: green.id, ended: new AbortController() } : null;
    if (!green || !this.watching) return;
    session.outage = new OutageClock(session, green);
    const signal = AbortSignal.any([session.lifetime, this.watching.ended.signal]);
    watchBetweenSteps(session, session.outage, signal).catch(() => undefined);
  }
}
