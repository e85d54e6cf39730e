// Performs the step that the decision chose, and acts on the decision's response to what was observed.
import { CutoverError, toCutoverError } from "../contracts/errors.js";
import { failureFrom } from "./decision/outcome.js";
import { respond } from "./decision/respond.js";
import type { Decision } from "./decision/step.js";
import type { Observation } from "./decision/view.js";
import { DATA_ON_MACHINE } from "./model/data.js";
import { greenOf } from "./model/queries.js";
import { lastOutput } from "./reach.js";
import { isFatal, type Session, type StepContext } from "./session.js";
import { bringUpAddress, destroyAddress, lookForAddresses, lookForAdopted } from "./steps/address.js";
import { attach, detach } from "./steps/balancer.js";
import { certify } from "./steps/certify.js";
import { check, checkStandby, findWayBack, recheck, sealChecks } from "./steps/check.js";
import { awaitHolder, confirm, verifyLive } from "./steps/confirm.js";
import { connect } from "./steps/connect.js";
import { guardData, lookInside } from "./steps/data.js";
import { destroy, lookInto, wait } from "./steps/destroy.js";
import { awaitLift, windDown } from "./steps/hold.js";
import { runHook } from "./steps/hook.js";
import { install } from "./steps/install.js";
import { preflight } from "./steps/preflight.js";
import { checkHolder, checkNewStandby, lookAtProduction } from "./steps/production.js";
import { isTargetDead, route } from "./steps/route.js";
import { awaitMigration, migrate, start } from "./steps/service.js";
import { compare, create, gate } from "./steps/stacks.js";
import { sweep } from "./steps/sweep.js";
import { checkBlue, judge, watch } from "./steps/watch.js";
import { locateForeignWorkers, setWorkers, shutDown } from "./steps/workers.js";
import { stoppable } from "./stop-requests.js";
import { aside, withSignal } from "./world.js";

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

/** Performs the step, and does what the decision responds to its observation. */
export async function take(session: Session, step: SideEffect): Promise<void> {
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
    case "locate-foreign-workers":
      return locateForeignWorkers(context);
    case "guard-data":
      return guardData(context, step.release);
    case "look-inside":
      return lookInside(context, step.release);
    case "check-holder":
      return checkHolder(context, step.release);
    case "check-new-standby":
      return checkNewStandby(context, step.release);
    case "look-at-production":
      return lookAtProduction(context, step);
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
  const isRejected = error.outcome === "rejected" && error.code !== DATA_ON_MACHINE;
  const isAtFault = green && (RELEASE_FAULTS.includes(error.code) || (green.ssh && isRejected));
  const log = isAtFault ? lastOutput(aside(session, lifetime), green) : Promise.resolve("");
  diagnostics.noteQuotes(error);
  if (state.run) diagnostics.keepFailure(state.run.id, green, error.diagnostics, log);
  return session.record({ type: "failed", failure: failureFrom(error) });
}
