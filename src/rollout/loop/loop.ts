// The loop: read the router, let the pure decision choose an action, carry it out, and repeat until nothing is left.
import { CutoverError, toCutoverError } from "../../contracts/errors.js";
import type { StopRequest } from "../../contracts/lock.js";
import { isTrafficInPlay, undecidedRun, unprovenGreen } from "../model/queries.js";
import type { Routing } from "../model/routing.js";
import type { Release, Run } from "../model/state.js";
import { addressCallHash } from "../traffic/address.js";
import { planNotice } from "../traffic/decide/hold.js";
import { liftIdleHolds } from "../traffic/hold/hold.js";
import { Notice } from "../traffic/hold/notice.js";
import { routeStep } from "../traffic/route.js";
import { observeRouting } from "../traffic/routing.js";
import { finishRun, withStateOfProduction } from "./conclusion.js";
import { decide } from "./decide/life-cycle.js";
import {
  briefLookups,
  cutsShort,
  isGreenBlamedInDoubt,
  leavesProductionAlone,
  needsRouting,
} from "./decide/urgency.js";
import type { Driver } from "./driver.js";
import { BRIEF_MS, waitUpTo } from "./limits.js";
import { failRun, takeStep } from "./perform.js";
import { record, type Conclusion } from "./step.js";
import { newStopRequest, stoppable } from "./stop-requests.js";
import { runInHand, type Goal, type View } from "./view.js";

/**
 * No run takes nearly this many actions. The limit turns a bug in the decision into an error instead of an endless
 * loop.
 */
export const STEP_LIMIT = 5000;

export async function drive(driver: Driver, goal: Goal): Promise<Conclusion> {
  const { session, seen, diagnostics } = driver;
  seen.expire("new-run");
  const run = runInHand(session.state, goal);
  if (run?.failure) diagnostics.recall(run.id);
  driver.setDriving(run !== null);
  try {
    return await new Loop(driver, goal, run !== null).run();
  } catch (error) {
    throw run && !session.lifetime.aborted ? await withStateOfProduction(driver, toCutoverError(error)) : error;
  } finally {
    driver.setDriving(false);
  }
}

/** One call of `drive`. */
class Loop {
  private readonly addressCall: string;
  private readonly notice: Notice;
  /** The last read of the router, while it can be used again. That is so after a quick record, which moves nothing. */
  private knownRouting: Routing | null = null;
  /** The last read of the router, while every action since has left production alone. It serves more such actions. */
  private earlierRouting: Routing | null = null;
  private routingReadAt = -Infinity;
  /** Whether the steps that follow from the last read of the router get little time for their lookups. */
  private isBrief = false;

  constructor(
    private readonly driver: Driver,
    private readonly goal: Goal,
    private readonly hasRun: boolean,
  ) {
    this.addressCall = addressCallHash({ world: driver.world, state: driver.session.state });
    this.notice = new Notice(driver.reader(driver.session.lifetime));
  }

  async run(): Promise<Conclusion> {
    try {
      for (let count = 0; count < STEP_LIMIT; count++) {
        const conclusion = await this.turn().catch((error: unknown) => this.recover(error));
        if (conclusion) return conclusion;
      }
    } finally {
      this.guard(undefined);
    }
    throw new CutoverError("no-progress", `The run was stopped after ${STEP_LIMIT} steps.`, {
      hint: "Run `cutover resume`.",
    });
  }

  private async turn(): Promise<Conclusion | undefined> {
    const { driver } = this;
    const { session, monitor, world } = driver;
    session.lifetime.throwIfAborted();
    const alarm = monitor.takeAlarm();
    if (alarm && unprovenGreen(session.state)) await failRun(driver, alarm);
    this.guard(unprovenGreen(session.state));
    liftIdleHolds(driver.reader(session.lifetime));
    session.signal.throwIfAborted();

    const looked = await this.look();
    monitor.alarm.throwIfAborted();
    if (!looked) return undefined;
    const { view, request, isByEarlierRead } = looked;
    const action = request ? record({ type: "stop-requested", request }) : decide(view);
    this.knownRouting = null;
    this.earlierRouting = leavesProductionAlone(action) ? view.routing : null;
    this.notice.follow(planNotice(view, action));
    switch (action.kind) {
      case "finish":
        return finishRun(driver, view, action.conclusion);
      case "pause":
        return action.conclusion;
      case "give-up":
        throw action.error;
      case "record": {
        const [signal, startedAt] = [session.signal, world.clock.now()];
        await driver.record(action.entry);
        const wasQuick = signal === session.signal && world.clock.now() - startedAt < BRIEF_MS;
        if (wasQuick && !isByEarlierRead) this.knownRouting = view.routing;
        return undefined;
      }
      case "step": {
        const move = routeStep.argsOf(action);
        // Green may get the traffic at any moment from now on, before any record says so.
        if (move && action.purpose === "forward") this.guard(move.release);
        await takeStep(driver, action, this.isBrief);
        return undefined;
      }
    }
  }

  /**
   * The monitor's alarm, or a lease that ran out, ends only the turn, and the loop goes on. Any other error is
   * rethrown.
   */
  private async recover(error: unknown): Promise<undefined> {
    const { session, monitor } = this.driver;
    const isAlarm = (thrown: unknown): boolean => monitor.alarm.aborted && thrown === monitor.alarm.reason;
    this.knownRouting = this.earlierRouting = null;
    session.lifetime.throwIfAborted();
    if (isAlarm(error)) return undefined;
    await session.recoverLease(error, monitor.alarm).catch((next: unknown) => {
      if (!isAlarm(next)) throw next;
    });
    return undefined;
  }

  /** Gathers what the decision needs. Returns undefined if a request to stop cut that short. */
  private look(): Promise<{ view: View; request: StopRequest | null; isByEarlierRead: boolean } | undefined> {
    const { driver, goal, addressCall } = this;
    const { world, seen, sender, session } = driver;
    const { clock, config, router, compute } = world;
    const { state, leasedAt } = session;
    const run = runInHand(state, goal);
    const isCutShortBy = (request: StopRequest): boolean => cutsShort(run?.phase ?? "clean-up", null, request);
    return stoppable(driver, isCutShortBy, async (signal) => {
      const now = clock.now();
      const viewWith = (routing: Routing): View => ({
        ...{ goal, state, config, router, routing, seen, now, leasedAt, addressCall },
        machineCount: compute.count ?? 1,
        routingReadAt: this.routingReadAt,
        sentAt: sender.sentAt,
        moveTookMs: sender.tookMs(state),
        wallTime: clock.date().getTime(),
        random: clock.randomId(6),
      });
      const earlier = !this.knownRouting && now - this.routingReadAt < BRIEF_MS ? this.earlierRouting : null;
      const earlierView = earlier && viewWith(earlier);
      const isByEarlierRead = earlierView !== null && leavesProductionAlone(decide(earlierView));
      const routing = isByEarlierRead
        ? earlierView.routing
        : (this.knownRouting ?? (await this.readRouter(run, signal)));
      // The mailbox is read after the router, so that almost no time passes between this read and a record that commits
      // the run.
      const request = run && (await newStopRequest(driver.reader(signal)));
      return { view: isByEarlierRead ? earlierView : viewWith(routing), request, isByEarlierRead };
    });
  }

  private async readRouter(run: Run | null, signal: AbortSignal): Promise<Routing> {
    const { driver, goal } = this;
    const { world } = driver;
    const { state } = driver.session;
    if (!needsRouting(run, this.routingReadAt > -Infinity)) return { kind: "known", split: {}, machines: [] };
    const brief = briefLookups(state, goal, world.compute);
    const reader = driver.reader(signal, brief.router);
    const hasTime = waitUpTo(reader, Infinity)() > 0;
    const routing = await observeRouting(reader);
    [this.routingReadAt, this.isBrief] = [world.clock.now(), brief.step];
    if (routing.kind === "unknown" && hasTime && run && undecidedRun(state) && isTrafficInPlay(state)) {
      const message = "The cloud did not say who has the address, so the run went by its checks.";
      world.emit({ type: "warning", message });
    }
    return routing;
  }

  private guard(green: Release | undefined): void {
    const { monitor, session } = this.driver;
    if (this.hasRun) monitor.guard(green, isGreenBlamedInDoubt(session.state));
  }
}
