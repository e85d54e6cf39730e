// Small questions about the state, shared by the fold, the decision and the commands.
import { CutoverError } from "../../contracts/errors.js";
import type { Address } from "../../contracts/platform.js";
import type { Pin, Release, Role, Run, StackRecord, State } from "./state.js";

/** For what the decision has already made sure of. */
export function certain<T>(value: T | null | undefined, what: string): T {
  if (value === null || value === undefined) throw new CutoverError("unexpected", `The journal has no ${what}.`);
  return value;
}

export function findRelease(state: State, id: string | null | undefined): Release | undefined {
  return state.releases.find((release) => release.id === id);
}

export function releaseOf(state: State, id: string): Release {
  return certain(findRelease(state, id), `release ${id}`);
}

export function withRole(state: State, role: Role): Release | undefined {
  return state.releases.find((release) => release.role === role);
}

export function runOf(state: State): Run {
  return certain(state.run, "open run");
}

export function addressOf(state: State): Address {
  return certain(state.address, "address").address;
}

export function greenOf(state: State): Release | undefined {
  return findRelease(state, state.run?.green);
}

export function pinOn(state: State, release: string | null | undefined): Pin | undefined {
  return state.pins.find((pin) => pin.release === release);
}

/** Whether the run's green must keep the address once it has it. A rollback's need not: what it replaces came later. */
export function isOneWay(state: State, run: Run): boolean {
  return run.command !== "rollback" && greenOf(state)?.irreversible === true;
}

/** An irreversible release may have the address, so going back needs the version named. */
export function hasPassedNoReturn(state: State, run: Run): boolean {
  return run.outcome === null && run.sent && isOneWay(state, run) && withRole(state, "live") !== undefined;
}

/** The run has failed after blue began to hand over, and is not unwound yet. */
export function isGoingBack({ run }: State): boolean {
  return run?.outcome === null && run.failure !== null && run.handedOver;
}

/** The green that has the address or may get it at any moment, while it is unproven and there is a release to go back to. */
export function greenOnTrial(state: State): Release | undefined {
  const { run } = state;
  if (run?.outcome !== null || run.failure || !run.sent || isOneWay(state, run) || !withRole(state, "live"))
    return undefined;
  return state.holder === run.green || pinOn(state, run.green) ? greenOf(state) : undefined;
}

/** An adopted machine may also belong to a condemned release. Then it counts for the one that is not condemned. */
export function releaseWithMachine(state: State, machineId: string): Release | undefined {
  const owners = state.releases.filter((release) => release.machines.some(({ id }) => id === machineId));
  return owners.find((release) => release.role !== "condemned") ?? owners[0];
}

/** A release's stacks, or with null the shared ones. */
export function stacksOf(state: State, release: string | null): StackRecord[] {
  return release === null ? state.shared : releaseOf(state, release).stacks;
}

export function allStacks(state: State): StackRecord[] {
  return [...state.shared, ...state.releases.flatMap((release) => release.stacks)];
}

export function ownsAnything(state: State): boolean {
  return Boolean(state.address ?? state.addressAttempt?.stack) || state.releases.length + state.shared.length > 0;
}

/** People name a release by its version, or by its id where it has none. */
export function isNamed(release: Pick<Release, "id" | "version"> | null | undefined, name: string): boolean {
  return release?.version === name || release?.id === name;
}

export function nameOf(release: Pick<Release, "id" | "version"> | undefined): string {
  return release?.version ?? release?.id ?? "<version>";
}

/** For messages: "1.4.2 (r7-1f3a9c)". */
export function label(release: Pick<Release, "id" | "version">): string {
  return `${release.version ?? "the adopted server"} (${release.id})`;
}
