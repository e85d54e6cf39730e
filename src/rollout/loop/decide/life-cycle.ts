// The whole life cycle, as a pure function from what is known to the next action. Each part returns null once it has
// nothing left to do, so resuming needs no code of its own.
import { check, confirm, findWayBack, sealChecks, watch } from "../../health/decide/checks.js";
import { noteLoops, refuseNewLoop } from "../../health/loops.js";
import { checkHolderStep, HOLDER_PROOF } from "../../health/production.js";
import { build, intendGreen, migrate, preflight, reuse } from "../../machines/decide/build.js";
import { tearDown } from "../../machines/decide/tear-down.js";
import {
  greenOf,
  hasReached,
  hasTraffic,
  holderOf,
  isOneWay,
  nameOf,
  undecidedRun,
  wasAborted,
  withRole,
} from "../../model/queries.js";
import { isBalancer } from "../../model/shares.js";
import { allOn, isUnassigned, isWithin } from "../../model/split.js";
import type { Release, Run } from "../../model/state.js";
import { alignWorkers, certify, install, startService, stopBluesWorkers } from "../../service/decide/containers.js";
import { guardData } from "../../service/decide/data.js";
import { tendSpare } from "../../spare/decide/prepare.js";
import { takeSpare } from "../../spare/decide/take.js";
import { attach, ramp } from "../../traffic/decide/ramp.js";
import { isTrafficUnknown, outlastUnseenMove, reconcile, setUpAddress, switchTo } from "../../traffic/decide/switch.js";
import { beginHandover, endRehearsal, tendVolume } from "../../volume/decide/hand-over.js";
import {
  createVolumeFor,
  dropRestore,
  ruleOutForeignVolume,
  setUpVolume,
  swapVolume,
} from "../../volume/decide/upkeep.js";
import { record, withPurpose, type Decision, type Next } from "../step.js";
import { runInHand, type View } from "../view.js";
import { cleanUp } from "./clean-up.js";
import { REPAIR_FAILED, strand } from "./failure.js";
import { hook } from "./hooks.js";
import { discard, prove, restore, stage } from "./outcome.js";
import { finish, lookAtProduction, withWorkersAtPause } from "./result.js";

export function decide(view: View): Decision {
  if (view.goal === "prepare" || view.goal === "drop-spare") return tendSpare(view);
  const run = runInHand(view.state, view.goal);
  const decision =
    run?.command === "destroy"
      ? withPurpose("clean-up", tearDown(view, run))
      : (withPurpose("repair", dropRestore(view) ?? reconcile(view, run) ?? repair(view, run)) ??
        withPurpose("clean-up", swapVolume(view)) ??
        (run && carryOut(view, run)) ??
        withPurpose("clean-up", cleanUp(view, run) ?? lookAtProduction(view, run)));
  return decision ?? { ...finish(view), purpose: "clean-up" };
}

function carryOut(view: View, run: Run): Decision | null {
  switch (run.phase) {
    case "forward":
      return withPurpose("forward", goForward(view, run));
    case "back":
      return withPurpose("back", unwind(view, run));
    case "clean-up":
      return null;
  }
}

function goForward(view: View, run: Run): Next {
  if (view.goal === "settle") return makeWay(view, run);
  return run.command === "rollback" ? rollback(view, run) : withWorkersAtPause(view, deploy(view, run));
}

/** The steps of a deploy. A promote takes them too, with the staged release as its green. */
function deploy(view: View, run: Run): Next {
  const green = greenOf(view.state);
  if (!green)
    return (
      preflight(view, run) ??
      // An earlier command, or a run that this one has unwound, may have stopped the live app or its workers.
      tendVolume(view) ??
      alignWorkers(view) ??
      setUpAddress(view) ??
      setUpVolume(view) ??
      chooseGreen(view, run)
    );
  return (
    // Each process looks for data once, so a deploy that is resumed looks again.
    (run.command === "deploy" && run.reach === "none" ? guardData(view) : null) ??
    build(view, run, green) ??
    install(view, run, green) ??
    createVolumeFor(view, green) ??
    migrate(view, run, green) ??
    startService(view, run, green) ??
    sealChecks(view, run, green) ??
    noteLoops(view, green) ??
    check(view, run, green) ??
    endRehearsal(view, green) ??
    (run.options.promote ? null : stage(view)) ??
    beginHandover(view, run, green) ??
    attach(view, green) ??
    ramp(view, run, green) ??
    stopBluesWorkers(view, green) ??
    switchTo(view, green, "forward") ??
    certify(view, green, true) ??
    confirm(view, green) ??
    refuseNewLoop(view, green) ??
    alignWorkers(view, true) ??
    watch(view, run, green) ??
    prove(view, green)
  );
}

/** Only a deploy that replaces the live release looks for data on it. One that changes nothing can lose none. */
function chooseGreen(view: View, run: Run): Next {
  const reused = reuse(view, run);
  const replaces = reused === null || (reused.kind === "record" && reused.entry.type !== "unchanged");
  return (replaces ? guardData(view) : null) ?? reused ?? takeSpare(view, run) ?? intendGreen(view);
}

/**
 * Gets an interrupted run out of a later deploy's way. A green that has all the traffic and passes its checks keeps the
 * traffic, so that visitors do not get an older release on the way to a newer one. Any other run stays open, for the
 * deploy to unwind.
 */
function makeWay(view: View, run: Run): Next {
  const { state, seen } = view;
  const [green, proof] = [greenOf(state), seen.get(HOLDER_PROOF)];
  if (!green || holderOf(state) !== run.green || proof === null)
    return { kind: "pause", conclusion: { outcome: "ok" } };
  if (!proof) return checkHolderStep({ release: green });
  return switchTo(view, green, "forward") ?? record({ type: "overtaken", proof });
}

/** The steps of a rollback. Its green is the standby, or else a rebuild of the target that rollback.ts chose. */
function rollback(view: View, run: Run): Next {
  const green = greenOf(view.state);
  if (!green) return preflight(view, run) ?? takeSpare(view, run) ?? intendGreen(view);
  const isRebuilt = green.role !== "standby";
  return (
    ruleOutForeignVolume(view, run) ??
    (isRebuilt
      ? (build(view, run, green) ??
        install(view, run, green) ??
        createVolumeFor(view, green) ??
        startService(view, run, green) ??
        sealChecks(view, run, green))
      : null) ??
    check(view, run, green) ??
    endRehearsal(view, green) ??
    beginHandover(view, run, green) ??
    (isRebuilt ? attach(view, green) : null) ??
    switchTo(view, green, "forward") ??
    (isRebuilt ? certify(view, green) : null) ??
    confirm(view, green) ??
    (isRebuilt ? (alignWorkers(view) ?? watch(view, run, green)) : null) ??
    restore(view, run, green)
  );
}

/** Unwinds a run that failed or was stopped: goes back if it had begun to switch, and then discards green. */
function unwind(view: View, run: Run): Next {
  const green = greenOf(view.state);
  const hasFailed = green && !wasAborted(run) && green.role !== "standby" && green.stacks.length > 0;
  return (
    (green && hasReached(run, "prepared") ? goBack(view, run, green) : null) ??
    (hasFailed ? hook(view, "onFailure", green) : null) ??
    discard(view, run)
  );
}

function goBack(view: View, run: Run, green: Release): Next {
  const { state, routing } = view;
  const blue = withRole(state, "live");
  const greenServes = hasTraffic(state, green.id);
  if (!blue) return greenServes ? record(strand(view, "There is no earlier release to go back to.")) : null;
  if (greenServes && isOneWay(state, run) && !run.stop?.forced) {
    const hint = `To go back all the same, name the version: \`cutover rollback ${nameOf(blue)}\`.`;
    return record(strand(view, "It was deployed with --irreversible, so it keeps the address.", hint));
  }
  // An address that was unassigned before this run, and still is, is left as it was.
  if (isUnassigned(state.traffic.seen) && run.reach !== "seen" && routing.kind !== "unknown") return null;
  const mayHaveMoved = run.reach === "seen" || (state.switch?.purpose === "back" && state.traffic.tries > 0);
  return (
    findWayBack(view, blue) ??
    switchTo(view, blue, "back") ??
    outlastUnseenMove(view, green, blue) ??
    (mayHaveMoved ? confirm(view, blue) : null)
  );
}

/**
 * Brings the traffic back to the live release when a late move has, or may have, given it to a release that should have
 * none.
 */
function repair(view: View, run: Run | null): Next {
  const { state, seen } = view;
  const live = withRole(state, "live");
  if (!live || state.run !== run || seen.has(REPAIR_FAILED)) return null;
  const { seen: split, sends } = state.traffic;
  const undecided = undecidedRun(state);
  // A late move can take blue's machines out of a balancer that green's have already left.
  const isEmptied = isBalancer(view.router) && isUnassigned(split) && sends.length > 0 && !undecided;
  const isRightful = !isEmptied && isWithin(split, allOn(live.id), allOn(undecided?.green));
  const mustResend = isTrafficUnknown(view) && !undecided && run?.outcome !== "attention";
  if (isRightful && !mustResend && state.switch?.purpose !== "repair") return null;
  return (
    findWayBack(view, live) ?? switchTo(view, live, "repair") ?? confirm(view, live) ?? record({ type: "repair-ended" })
  );
}
