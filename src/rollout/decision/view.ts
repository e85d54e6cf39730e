// All that the decision may look at: what the journal says was meant, and what this process has seen for itself.
import type { StepAnalysis } from "../../contracts/analysis.js";
import type { EnvironmentConfig } from "../../contracts/config.js";
import type { CutoverError } from "../../contracts/errors.js";
import type { Router } from "../../contracts/platform.js";
import type { Evidence } from "../analysis/evidence.js";
import { holderIn, isSameSplit, type Split } from "../model/split.js";
import type { Proof, Run, State } from "../model/state.js";

/** Where the router says that the traffic is. */
export type Routing =
  /** `machines` is empty where the router cannot be read, and the journal stands in for it. */
  | { kind: "known"; split: Split; machines: string[] }
  | { kind: "stranger"; machineId: string; machines: string[] }
  | { kind: "unknown"; error: CutoverError };

export function isAllOn(routing: Routing | null, release: string | null | undefined): boolean {
  return routing?.kind === "known" && Boolean(release) && holderIn(routing.split) === release;
}

/** A move back that is sent while one to green may still land can be overtaken by it, so it counts apart. */
export type Sending = "alone" | "beside an open send";

/** What a release's machines said they hold. The data that they named is in the journal. */
export interface Inside {
  wasAnswered: boolean;
  /** None of them is running. */
  isOff: boolean;
  /** How many commands of `exec` run. */
  commands: number;
}

/** What a step found. "done" is for one that has put all it has to say in the journal. */
export type Observation =
  | { kind: "done" | "addresses-searched" | "repair-failed" | "hook-overdue" | "blue-serves" }
  | { kind: "preflight-passed"; mayHaveStrays: boolean }
  | { kind: "swept"; when: "before" | "after" }
  /** The release's stack for this layer is as the config would make it. */
  | { kind: "same"; release: string; layer: string }
  | { kind: "differs" | "sealed" | "can-return" | "watched" | "told-apart"; release: string }
  | { kind: "certified" | "shut-down" | "workers-stuck" | "attached" | "detached"; release: string }
  /** Green's checks have passed for a step or the watch, unless `analysis` has cut that short. */
  | { kind: "judged"; release: string; analysis?: StepAnalysis; evidence?: Evidence }
  | { kind: "blue-lost"; reason: string }
  | { kind: "data-guarded" }
  | ({ kind: "looked-inside"; release: string } & Inside)
  /** `proof` has the checks that it passes, and is null if it fails. */
  | { kind: "holder-checked"; proof: Proof | null }
  | { kind: "standby-checked"; fault: string | null }
  | { kind: "foreign-workers-located"; areOff: boolean }
  | { kind: "production-seen"; trouble: CutoverError | null }
  | { kind: "passed"; release: string; slowestMs?: number }
  | { kind: "cannot-serve"; isDead: boolean }
  | { kind: "wound-down"; mayHold: boolean }
  | { kind: "routed"; sending: Sending }
  | { kind: "confirmed"; release: string; isToldApart?: boolean; isPartly?: boolean }
  /** The last round through the address, during a wait for a move that may still land. */
  | { kind: "serving" }
  | { kind: "stopped-serving"; sending: Sending }
  | { kind: "located"; release: string; isGone: boolean }
  | { kind: "would-delete"; release: string; machines: string[] }
  /** A move landed on a machine while it was being destroyed. */
  | { kind: "address-lost"; release: string }
  /** `name` is a release's id, a shared stack's name, or "address". */
  | { kind: "postponed"; name: string }
  /** The machine had the address on the way back and did not serve, so another of its release is to get it. */
  | { kind: "retargeted"; ruledOut: string }
  | { kind: "target-dead"; release: string }
  | { kind: "failed"; error: CutoverError; isTargetDead: boolean };

/** Holds for one run, or one clean-up. The sets are of releases' ids. */
class SeenInRun {
  preflightPassed = false;
  addressesSearched = false;
  blueServes = false;
  dataGuarded = false;
  standbyChecked = false;
  /** Each is undefined until it has been looked at. */
  holderProof: Proof | null | undefined;
  areForeignWorkersOff: boolean | undefined;
  productionTrouble: CutoverError | null | undefined;
  readonly inside = new Map<string, Inside>();
  readonly swept = { before: false, after: false };
  readonly same: { release: string; layer: string }[] = [];
  readonly differs = new Set<string>();
  readonly sealed = new Set<string>();
  /** A check that it was proven with could not be run. */
  readonly partlyChecked = new Set<string>();
  readonly located = new Set<string>();
  readonly postponed = new Set<string>();
  readonly attached = new Set<string>();
  readonly detached = new Set<string>();
  /** These two were tried, with whatever result. */
  readonly certified = new Set<string>();
  readonly shutDown = new Set<string>();
  /** For a condemned release, the machines that destroying it would delete. */
  readonly wouldDelete = new Map<string, string[]>();
  /** Machines that had the address on the way back, and did not serve. */
  readonly ruledOut: string[] = [];
}

/** Holds until the traffic moves. */
class SeenInEpoch {
  repairFailed = false;
  /** The release whose checks were the last step. */
  justPassed: string | null = null;
  readonly checked = new Set<string>();
  readonly canReturnTo = new Set<string>();
  readonly confirmed = new Set<string>();
  /** It is known to be this release that answers at the address, and not another of its version. */
  readonly toldApart = new Set<string>();
  readonly watched = new Set<string>();
  /** It has been seen to pass with its present share. */
  readonly judged = new Set<string>();
  /** Its workers could not be started or stopped. */
  readonly workersStuck = new Set<string>();

  constructor(
    readonly number: number,
    /** Monotonic. Where an earlier owner saw the traffic move, it is when this process got the lease. */
    readonly beganAt: number,
  ) {}
}

/** Holds until another switch begins, or the next step of this one. */
class SeenInSwitch {
  /** `switchDeadline` counts from here. */
  firstTryAt: number | null = null;
  hookOverdue = false;
  /** Null until the release that has the address has been asked to wind down. */
  mayHold: boolean | null = null;
  /** The longest that a move which was not refused has taken. Only measured with SSH. */
  tookMs: number | undefined;
  /** Another machine of the same release is to get the address. */
  retargeted = false;
  /** The move was repeated because the address stopped serving, and the address has not served since. */
  resent = false;
  readonly sent = new Set<Sending>();

  constructor(readonly id: number | undefined) {}
}

/** This process's observations. None is journalled, which is why an interrupted check or watch starts again. */
export class Seen {
  run = new SeenInRun();
  epoch = new SeenInEpoch(0, -Infinity);
  switch = new SeenInSwitch(undefined);
  /** By release, on the monotonic clock: when a move to it was last sent, and when it lost its traffic. */
  readonly sentAt = new Map<string, number>();
  readonly lostTrafficAt = new Map<string, number>();
  /** The slowest check that has passed at a new release's own address. */
  slowestPassMs: number | null = null;

  beginRun(): void {
    this.run = new SeenInRun();
    this.epoch.confirmed.clear();
    this.epoch.workersStuck.clear();
  }

  /** Any step takes time, so checks that came before it have no longer just passed. */
  beginStep(isMove: boolean, now: number): void {
    this.epoch.justPassed = null;
    if (isMove) this.switch.firstTryAt ??= now;
  }

  noteSent(split: Split, now: number): void {
    for (const release of Object.keys(split)) this.sentAt.set(release, now);
  }

  /** Drops what a record has outdated. */
  follow(before: State, state: State, now: number): void {
    const { epoch, seen } = state.traffic;
    for (const id of Object.keys(before.traffic.seen)) if (!(id in seen)) this.lostTrafficAt.set(id, now);
    if (this.epoch.number !== epoch) this.epoch = new SeenInEpoch(epoch, now);
    // A machine may answer by the end of a run that did not in its middle.
    if (before.run?.outcome === null && state.run?.outcome !== null) this.epoch.workersStuck.clear();
    const isNextStep = !isSameSplit(before.traffic.wanted, state.traffic.wanted);
    if (this.switch.id !== state.switch?.id || isNextStep) this.switch = new SeenInSwitch(state.switch?.id);
  }

  /** What was seen to pass before a gap or a failure has to be seen again. */
  forgetPasses(): void {
    this.epoch.justPassed = null;
    this.epoch.confirmed.clear();
    this.epoch.watched.clear();
    this.epoch.judged.clear();
  }

  note(observation: Observation): void {
    const { run, epoch, switch: open } = this;
    switch (observation.kind) {
      case "preflight-passed":
        run.preflightPassed = true;
        run.swept.before ||= !observation.mayHaveStrays;
        break;
      case "swept":
        run.swept[observation.when] = true;
        break;
      case "addresses-searched":
        run.addressesSearched = true;
        break;
      case "same":
        run.same.push(observation);
        break;
      case "differs":
      case "sealed":
      case "located":
      case "certified":
      case "attached":
      case "detached":
        run[observation.kind].add(observation.release);
        break;
      case "shut-down":
        run.shutDown.add(observation.release);
        break;
      case "workers-stuck":
        epoch.workersStuck.add(observation.release);
        break;
      case "blue-serves":
        run.blueServes = true;
        break;
      case "data-guarded":
        run.dataGuarded = true;
        break;
      case "looked-inside":
        run.inside.set(observation.release, observation);
        break;
      case "holder-checked":
        run.holderProof = observation.proof;
        break;
      case "standby-checked":
        run.standbyChecked = true;
        break;
      case "foreign-workers-located":
        run.areForeignWorkersOff = observation.areOff;
        break;
      case "production-seen":
        run.productionTrouble = observation.trouble;
        break;
      case "would-delete":
        run.wouldDelete.set(observation.release, observation.machines);
        break;
      case "postponed":
        run.postponed.add(observation.name);
        break;
      case "passed":
        epoch.checked.add((epoch.justPassed = observation.release));
        if (observation.slowestMs !== undefined)
          this.slowestPassMs = Math.max(this.slowestPassMs ?? 0, observation.slowestMs);
        break;
      case "confirmed":
        epoch.confirmed.add(observation.release);
        if (observation.isToldApart) epoch.toldApart.add(observation.release);
        if (observation.isPartly) run.partlyChecked.add(observation.release);
        break;
      case "told-apart":
        epoch.toldApart.add(observation.release);
        break;
      case "watched":
      case "judged":
        epoch[observation.kind].add(observation.release);
        break;
      case "can-return":
        epoch.canReturnTo.add(observation.release);
        break;
      case "target-dead":
        epoch.canReturnTo.delete(observation.release);
        open.firstTryAt = null;
        break;
      case "repair-failed":
        epoch.repairFailed = true;
        break;
      case "wound-down":
        open.mayHold = observation.mayHold;
        break;
      case "hook-overdue":
        open.hookOverdue = true;
        break;
      case "retargeted":
        run.ruledOut.push(observation.ruledOut);
        Object.assign(open, { retargeted: true, firstTryAt: null });
        break;
      case "routed":
        open.sent.add(observation.sending);
        open.retargeted = false;
        break;
      case "serving":
        open.resent = false;
        break;
      case "stopped-serving":
        open.resent = true;
        open.sent.delete(observation.sending);
        break;
      // The decision responds to these at once.
      case "done":
      case "blue-lost":
      case "cannot-serve":
      case "address-lost":
      case "failed":
    }
  }
}

export type Goal =
  /** Take the open run to its end, and clean up. */
  | "run"
  /** Get the open run out of the way of the command that is waiting, and leave the clean-up to that. */
  | "settle"
  /** Only clean up, leaving any open run as it is. */
  | "tidy"
  /** Only bring the workers to the release that has the traffic. */
  | "workers"
  /** Also remove kept failures and an expired standby. */
  | "prune";

export interface View {
  goal: Goal;
  state: State;
  config: EnvironmentConfig;
  router: Pick<Router, "can" | "attach" | "readLagMs" | "lateMoveMs" | "routesByUp" | "read">;
  routing: Routing;
  seen: Pick<Seen, "run" | "epoch" | "switch" | "sentAt" | "lostTrafficAt">;
  /** Monotonic, and taken just before `routing` was read. */
  now: number;
  wallTime: number;
  /** When this process got the lease. No earlier owner can have begun a step since. */
  leasedAt: number;
  /** Ids are made outside, so that the decision stays pure. */
  random: string;
  /** The hash of the address program's call, as the config has it today. */
  addressCall: string;
}

/** The open run, unless the goal is to leave it be. */
export function runInHand(state: State, goal: Goal): Run | null {
  return goal === "run" || goal === "settle" ? state.run : null;
}
