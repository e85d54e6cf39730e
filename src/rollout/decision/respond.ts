// What follows at once from a step's observation, before the router is read again. If the step failed: going forward, the
// run unwinds; going back, it stays open unless there is no way back; cleaning up, a leftover stays.
import { CutoverError } from "../../contracts/errors.js";
import { withoutQuotes } from "../diagnostics.js";
import { hasTraffic, holderOf, isSwitchingTo, label, releaseOf, withRole } from "../model/queries.js";
import { isBalancer } from "../model/shares.js";
import { allOn } from "../model/split.js";
import type { Release } from "../model/state.js";
import { stray, straysEntry } from "./clean-up.js";
import { strand } from "./outcome.js";
import { afterJudgement, type Consequence } from "./ramp.js";
import { record, type Decision, type StepOf } from "./step.js";
import type { Observation, View } from "./view.js";

/** Ends the command with the run still open. */
export const WAY_BACK_BLOCKED = "way-back-blocked";

export type Response = Consequence | StepOf<"give-up">;

type Known = Pick<View, "state" | "config" | "seen" | "router">;

function note(observation: Observation): Response {
  return { kind: "note", observation };
}

export function respond(known: Known, step: Decision, observation: Observation): Response[] {
  const { state } = known;
  switch (observation.kind) {
    case "cannot-serve":
      // With no green, the rollback rebuilds its target.
      return [record({ type: "green-dropped", condemn: observation.isDead })];
    case "located": {
      // An adopted server is the standby for as long as it is there.
      const { release, isGone } = observation;
      return isGone && state.run?.green !== release ? [record({ type: "condemned", release })] : [];
    }
    case "standby-checked":
      return step.kind === "check-new-standby" && observation.fault !== null
        ? giveUpStandby(step.release, `it cannot serve: ${observation.fault}`)
        : [];
    case "address-lost":
      return [
        record({ type: "address-lost", release: observation.release, split: allOn(withRole(state, "live")?.id) }),
      ];
    case "judged":
      return step.kind === "judge" || step.kind === "watch" ? afterJudgement(known, step, observation) : [];
    case "blue-lost":
      return [
        {
          kind: "warn",
          message: `The steps are left out, since the live release cannot serve: ${observation.reason}.`,
        },
        record({ type: "promoted", full: true }),
      ];
    case "failed":
      return afterFailure(known, step, observation.error, observation.isTargetDead);
    default:
      return [];
  }
}

function afterFailure(known: Known, step: Decision, error: CutoverError, isTargetDead: boolean): Response[] {
  if (step.kind === "await-holder") return [{ kind: "give-up", error }];
  if (step.kind === "look-at-production") return [note({ kind: "production-seen", trouble: error })];
  if (step.kind === "route" && step.isWayBack && step.phase !== "repair" && !isTargetDead) {
    const options = { outcome: "attention", transient: error.transient, cause: error } as const;
    return [
      { kind: "give-up", error: new CutoverError(WAY_BACK_BLOCKED, error.message.replace(/\.?$/, "."), options) },
    ];
  }
  if (step.kind === "shut-down") {
    const news = `The containers of ${label(step.release)} could not be stopped`;
    return [note({ kind: "shut-down", release: step.release.id }), warnOf(news, error)];
  }
  // A machine that does not answer over SSH may well serve, and is no reason to give up a run.
  if (step.kind === "workers" && !(step.isOnTrial && error.outcome === "rejected")) {
    const news = `The workers of ${label(step.release)} could not be ${step.areRunning ? "started" : "stopped"}`;
    return [...leaveWorkers(known, step.release, error), warnOf(news, error)];
  }
  switch (step.phase) {
    case "forward":
      return [{ kind: "fail-run", error }];
    case "back":
      return afterFailureGoingBack(known, step, error);
    case "repair":
      return [
        note({ kind: "repair-failed" }),
        { kind: "warn", message: `A late move could not be undone. ${error.message}` },
      ];
    case "clean-up":
      return leaveBehind(known, step, withoutQuotes(error));
  }
}

/** What the machine said is in no record, and so in no leftover. */
function warnOf(news: string, { diagnostics, message }: CutoverError): Response {
  return { kind: "warn", message: `${news}: ${diagnostics?.split("\n").at(-1) || message}` };
}

function giveUpStandby(standby: Release, why: string): Response[] {
  const message = `${label(standby)} is no standby, because ${why}. A rollback to it will rebuild it.`;
  return [{ kind: "warn", message }, record({ type: "condemned", release: standby.id })];
}

function leaveWorkers({ state }: Known, release: Release, error: CutoverError): Response[] {
  const { id, role } = release;
  // Its workers run, or would return with its machine, so the live release's would wait for as long as it is kept.
  const isInTheWay = role === "standby" && !hasTraffic(state, id);
  const isSpare = withRole(state, "live")?.proven === true && state.run?.outcome !== null;
  return [
    note({ kind: "workers-stuck", release: id }),
    record({ type: "service-changed", release: id, changes: { obstacle: withoutQuotes(error) } }),
    ...(isInTheWay && isSpare ? giveUpStandby(release, "its workers could not be stopped") : []),
  ];
}

function afterFailureGoingBack(known: Known, step: Decision, error: CutoverError): Response[] {
  const stranded = record(strand(known, `Going back failed too. ${withoutQuotes(error)}`));
  if (step.kind === "route") {
    const { id } = step.release;
    // Looking for the way back again finds another of its machines, or that there is none.
    return holderOf(known.state) === id ? [stranded] : [note({ kind: "target-dead", release: id })];
  }
  const isMachineAtFault =
    step.kind === "confirm" && error.code === "failed-under-traffic" && !isBalancer(known.router);
  return (isMachineAtFault ? tryAnotherMachine(known, step.release) : null) ?? [stranded];
}

/** Null once every machine of blue has had the address, and failed. */
function tryAnotherMachine({ state, seen }: Known, { id, machines: [failed, ...others] }: Release): Response[] | null {
  const next = others.find((machine) => !seen.run.ruledOut.includes(machine.id));
  if (!failed || !next || !isSwitchingTo(state, id)) return null;
  return [
    note({ kind: "retargeted", ruledOut: failed.id }),
    record({ type: "machine-chosen", release: id, machine: next.id }),
  ];
}

function leaveBehind({ state }: Known, step: Decision, reason: string): Response[] {
  if ("release" in step && step.release) {
    const { id, note: known } = releaseOf(state, step.release.id);
    const postponed = known === reason ? [] : [record({ type: "postponed", release: id, reason })];
    return [note({ kind: "postponed", name: id }), ...postponed];
  }
  if (step.kind === "destroy" || step.kind === "destroy-address") {
    const [name, stacks] = step.kind === "destroy" ? [step.stack.name, [step.stack.stack]] : ["address", []];
    const others = state.strays.filter(({ kind, id }) => kind === "stack" && id !== name);
    const entry = straysEntry(state, "stack", [...others, { ...stray("stack", name, reason), stacks }]);
    return [note({ kind: "postponed", name }), ...(entry ? [record(entry)] : [])];
  }
  return [
    note(step.kind === "sweep" ? { kind: "swept", when: step.when } : { kind: "addresses-searched" }),
    { kind: "warn", message: `Could not look for strays: ${reason}` },
  ];
}
