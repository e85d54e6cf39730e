// Sorts out the machines that carry the environment's tags but belong to no release. A stray was intended by this
// journal, and is removed. A foreign machine was built from another store, and is never touched.
import { attention } from "../../contracts/errors.js";
import type { TaggedMachine } from "../../contracts/platform.js";
import type { Leftover } from "../../contracts/results.js";
import type { Entry } from "./entries.js";
import { findRelease, isTearingDown, releaseWithMachine } from "./queries.js";
import { MACHINE, type State } from "./state.js";
import { journalText } from "./text.js";

export function stray(kind: Leftover["kind"], id: string, reason: string): Leftover {
  return { kind, id, version: null, stacks: [], reason: journalText(reason) };
}

/** The entry that records these strays, or null if the journal has exactly these already. */
export function straysEntry(state: State, kind: Leftover["kind"], strays: Leftover[]): Entry | null {
  const known = state.strays.filter((one) => one.kind === kind);
  return JSON.stringify(known) === JSON.stringify(strays) ? null : { type: "strays-found", kind, strays };
}

/**
 * Divides the environment's machines that belong to no release into those to remove, and those that are not ours to
 * remove.
 */
export function straysAmong(
  machines: TaggedMachine[],
  state: State,
): { strays: TaggedMachine[]; leftAlone: Leftover[] } {
  const unaccounted = machines.filter(({ id, environmentId, release }) => {
    // If a release's creation was cut off, its machines are not strays: they are removed when the release is destroyed.
    const isPending = findRelease(state, release)?.stacks.some(
      ({ name, status }) => name === MACHINE && status === "creating",
    );
    return environmentId === state.environmentId && !isPending && !releaseWithMachine(state, id);
  });
  const objectionTo = ({ id, release }: TaggedMachine): string | null => {
    const wasIntended =
      state.forgotten.includes(release) ||
      findRelease(state, release) !== undefined ||
      state.strays.some((one) => one.id === id);
    if (!wasIntended)
      return `It is tagged for ${release}, which this journal never intended: the store may be a copy or a restored backup. It is left alone, for you to delete if nothing uses it.`;
    const isAdopted = state.adoptedMachines.includes(id) && !isTearingDown(state);
    return isAdopted ? "It was adopted, so it is left alone, for you to delete if nothing uses it." : null;
  };
  return {
    strays: unaccounted.filter((machine) => objectionTo(machine) === null),
    leftAlone: unaccounted.flatMap((machine) => {
      const reason = objectionTo(machine);
      return reason === null ? [] : [stray("machine", machine.id, reason)];
    }),
  };
}

/** Machines with our app and environment names that another store, or a lost one, has built. */
export function foreignAmong(machines: TaggedMachine[], state: State | null): TaggedMachine[] {
  return machines.filter(
    ({ environmentId }) => environmentId !== state?.environmentId && !state?.strangers.includes(environmentId),
  );
}

export function assertNoForeignMachines(machines: TaggedMachine[], state: State | null): void {
  const foreign = foreignAmong(machines, state).map(
    ({ id, environmentId }) => `${id} (environment id ${environmentId})`,
  );
  if (foreign.length === 0) return;
  const message = `This app and environment have machines that the journal does not know: ${foreign.join(", ")}. They belong to another store, or to one that was lost.`;
  throw attention(
    "foreign-machines",
    message,
    "Point `state` at the store that built them, or run `cutover state move` on the machine that has it. If it is lost, run `cutover adopt`: cutover then deploys past them, and never destroys them.",
  );
}
