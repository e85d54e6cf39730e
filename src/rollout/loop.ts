// The loop: read the router, let the pure decision choose a step, perform it, and repeat until nothing is left.
import { CutoverError, toCutoverError } from "../contracts/errors.js";
import { finishRun, withStateOfProduction } from "./conclusion.js";
import { decide } from "./decision/decide.js";
import { failureFrom } from "./decision/outcome.js";
import { respond } from "./decision/respond.js";
import type { Conclusion, Decision } from "./decision/step.js";
import { runInHand, type Goal, type Observation, type Routing, type View } from "./decision/view.js";
import { greenOf, greenOnTrial, isTrafficInPlay } from "./model/queries.js";
import type { Run } from "./model/state.js";
import { OutageClock } from "./outage-clock.js";
import { BRIEF_MS } from "./patience.js";
import { lastOutput } from "./reach.js";
import { observeRouting } from "./routing.js";
import { isFatal, type Session, type StepContext } from "./session.js";
import { addressCallHash, bringUpAddress, destroyAddress, lookForAddresses, lookForAdopted } from "./steps/address.js";
import { attach, detach } from "./steps/balancer.js";
import { certify } from "./steps/certify.js";
import { check, checkStandby, findWayBack, recheck, sealChecks } from "./steps/check.js";
import { awaitHolder, confirm, verifyLive } from "./steps/confirm.js";
import { destroy, lookInto, wait } from "./steps/destroy.js";
import { awaitLift, liftIdleHolds, windDown } from "./steps/hold.js";
import { runHook } from "./steps/hook.js";
import { preflight } from "./steps/preflight.js";
import { isTargetDead, route } from "./steps/route.js";
import { awaitMigration, connect, install, migrate, start } from "./steps/service.js";
import { compare, create, gate } from "./steps/stacks.js";
import { sweep } from "./steps/sweep.js";
import { checkBlue, judge, watch } from "./steps/watch.js";
import { setWorkers, shutDown } from "./steps/workers.js";
import { newStopRequest, stoppable } from "./stop-requests.js";
import { watchBetweenSteps } from "./trial.js";
import { aside, withSignal } from "./world.js";

/** Far more than any run takes. It turns a fault in the decision into an error instead of an endless loop. */
export const STEP_LIMIT = 5000;

const RELEASE_FAULTS = [
  "checks-failed",
  "machine-died",
  "failed-under-traffic",
  "switch-not-seen",
  "ssh-unreachable",
  "machine-timeout",
  "boot-failed",
  "analysis-failed",
];

type SideEffect = Exclude<Decision, { kind: "record" | "finish" | "pause" | "give-up" }>;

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

/** Performs the step, and does what the decision responds to its observation. */
async function take(session: Session, step: SideEffect): Promise<void> {
  const { seen, world, patience, diagnostics } = session;
  seen.beginStep(step.kind === "route", world.clock.now());
  const observation = await observe(session, step);
  if (observation) seen.note(observation);
  const known = { state: session.state, config: world.config, router: world.router, seen };
  for (const response of observation ? respond(known, step, observation) : []) {
    if (response.kind === "give-up") throw response.error;
    if (response.kind === "note") seen.note(response.observation);
    if (response.kind === "warn") world.emit({ type: "warning", message: response.message });
    if (response.kind === "fail-run") await failRun(session, response.error);
    if (response.kind !== "record") continue;
    // The record has only markers for what the failure quotes.
    if (response.entry.type === "stranded" && known.state.run)
      diagnostics.keep(known.state.run.id, Promise.resolve(""));
    await session.record(response.entry);
  }
  if (observation?.kind === "failed" && step.phase === "repair") patience.endHurry();
  // What leads up to one move back shares one allowance.
  const leadsToMove = step.kind === "find-way-back" || (step.kind === "hook" && step.mayBeOvertaken);
  if (!leadsToMove && step.phase !== "forward" && session.state.run?.failure !== null) patience.renewGrace();
}

/** Undefined if a request to stop cut the step short. A fault of the store or the lease is thrown, and no observation. */
async function observe(session: Session, step: SideEffect): Promise<Observation | undefined> {
  const { signal, diagnostics } = session;
  try {
    return await stoppable(session, step, async (own) => {
      // A failed machine's last output is fetched before the machine goes.
      if (step.kind === "destroy" || step.kind === "shut-down" || (step.kind === "hook" && step.hook === "onFailure"))
        await diagnostics.settled(own);
      return perform(Object.assign(withSignal(session, own), { session }), step);
    });
  } catch (thrown) {
    for (const cause of [signal, session.alarm]) cause.throwIfAborted();
    const error = toCutoverError(thrown);
    if (isFatal(error)) throw error;
    diagnostics.noteQuotes(error);
    const isMoveBack = step.kind === "route" && step.isWayBack && step.phase !== "repair";
    return { kind: "failed", error, isTargetDead: isMoveBack && (await isTargetDead(session, step.release)) };
  }
}

/** Every step is safe to repeat. */
function perform(context: StepContext, step: SideEffect): Promise<Observation> {
  switch (step.kind) {
    case "preflight":
      return preflight(context);
    case "address":
      return bringUpAddress(context);
    case "compare":
      return compare(context, step.release, step.layer);
    case "verify-live":
      return verifyLive(context, step.release);
    case "create":
      return create(context, step.release, step.layer);
    case "gate":
      return gate(context, step.release, step.layer);
    case "hook":
      return runHook(context, step);
    case "connect":
      return connect(context, step.release);
    case "install":
      return install(context, step.release);
    case "await-migration":
      return awaitMigration(context, step.release);
    case "migrate":
      return migrate(context, step.release);
    case "start":
      return start(context, step.release);
    case "certify":
      return certify(context, step);
    case "workers":
      return setWorkers(context, step);
    case "shut-down":
      return shutDown(context, step.release);
    case "seal":
      return sealChecks(context, step.release);
    case "check":
      return check(context, step.release);
    case "recheck":
      return recheck(context, step.release);
    case "check-standby":
      return checkStandby(context, step);
    case "find-way-back":
      return findWayBack(context, step);
    case "wind-down":
      return windDown(context, step.plan);
    case "await-lift":
      return awaitLift(context, step.release);
    case "route":
      return route(context, step);
    case "confirm":
      return confirm(context, step.release);
    case "watch":
      return watch(context, step);
    case "check-blue":
      return checkBlue(context, step.release);
    case "judge":
      return judge(context, step);
    case "attach":
      return attach(context, step.release);
    case "detach":
      return detach(context, step);
    case "await-holder":
      return awaitHolder(context, step.release);
    case "drain":
    case "await-late-move":
      return wait(context, step);
    case "look-for-adopted":
      return lookForAdopted(context, step.release);
    case "look-into":
      return lookInto(context, step.release);
    case "destroy":
      return destroy(context, step.release, step.stack);
    case "sweep":
      return sweep(context, step.when);
    case "look-for-addresses":
      return lookForAddresses(context);
    case "destroy-address":
      return destroyAddress(context);
  }
}

/** The run unwinds from here. Green's last output is fetched meanwhile. */
export function failRun(session: Session, error: CutoverError): Promise<void> {
  const { state, diagnostics, lifetime } = session;
  const green = greenOf(state);
  const isAtFault = green && (RELEASE_FAULTS.includes(error.code) || (green.ssh && error.outcome === "rejected"));
  const log = isAtFault ? lastOutput(aside(session, lifetime), green) : Promise.resolve("");
  diagnostics.noteQuotes(error);
  if (state.run) diagnostics.keepFailure(state.run.id, green, error.diagnostics, log);
  return session.record({ type: "failed", failure: failureFrom(error) });
}
