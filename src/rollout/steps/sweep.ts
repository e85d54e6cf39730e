// Machines that carry our tags but that no stack knows: a create that was cut off, landed late, or made two.
import { CutoverError, toCutoverError } from "../../contracts/errors.js";
import type { TaggedMachine } from "../../contracts/platform.js";
import type { Leftover } from "../../contracts/results.js";
import { ask } from "../deadlines.js";
import { journalText } from "../decision/failure.js";
import { findRelease, releaseWithMachine } from "../model/queries.js";
import { MACHINE, type State } from "../model/state.js";
import type { Reader } from "../reader.js";
import { isFatal, type Session } from "../session.js";
import type { StepContext } from "./context.js";

export function stray(kind: Leftover["kind"], id: string, reason: string): Leftover {
  return { kind, id, version: null, stacks: [], reason: journalText(reason) };
}

/** Empty where the platform cannot find any. */
export async function findMachines(reader: Reader): Promise<TaggedMachine[]> {
  const { findMachines: find } = reader.world.compute;
  return find ? ask(reader, "find", find) : [];
}

/** The environment's machines that no release accounts for: those to remove, and those that are not ours to. */
export function straysAmong(
  machines: TaggedMachine[],
  state: State,
): { strays: TaggedMachine[]; leftAlone: Leftover[] } {
  const unaccounted = machines.filter(({ id, environmentId, release }) => {
    // A release whose create was cut off answers for its own machines, when it is destroyed.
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
    const isSpared = state.adoptedMachines.includes(id) && state.run?.command !== "destroy";
    return isSpared ? "It was adopted, so it is left alone, for you to delete if nothing uses it." : null;
  };
  return {
    strays: unaccounted.filter((machine) => objectionTo(machine) === null),
    leftAlone: unaccounted.flatMap((machine) => {
      const reason = objectionTo(machine);
      return reason === null ? [] : [stray("machine", machine.id, reason)];
    }),
  };
}

export async function noteStrays(session: Session, kind: Leftover["kind"], strays: Leftover[]): Promise<void> {
  const known = session.state.strays.filter((one) => one.kind === kind);
  if (JSON.stringify(known) !== JSON.stringify(strays)) await session.record({ type: "strays-found", kind, strays });
}

/** Returns why it could not be removed, or null. */
export async function removeStray(
  context: StepContext,
  kind: Leftover["kind"],
  id: string,
  remove: () => Promise<void>,
): Promise<string | null> {
  const { session, signal } = context;
  try {
    await session.step("remove-stray", `Remove the stray ${kind} ${id}`, async () => {
      // Journalled after it was found: a process that has lost its lease would take its successor's machines for strays.
      const others = session.state.strays.filter((one) => one.kind === kind && one.id !== id);
      await session.record({
        type: "strays-found",
        kind,
        strays: [...others, stray(kind, id, "Its removal is unfinished.")],
      });
      await remove();
      await session.record({ type: "strays-found", kind, strays: others });
      return null;
    });
    return null;
  } catch (thrown) {
    signal.throwIfAborted();
    const error = toCutoverError(thrown);
    if (isFatal(error)) throw error;
    return error.message;
  }
}

export async function removeStrayMachine(context: StepContext, machine: TaggedMachine): Promise<void> {
  const { world, state, signal } = context;
  const { compute, router } = world;
  const address = state.run?.command === "destroy" ? null : state.address?.address;
  if (address && machine.id in ((await router.read?.(address, signal)) ?? {}))
    throw new CutoverError("has-address", "It has the address.");
  if (!compute.removeMachine)
    throw new CutoverError("cannot-remove", "The platform has no `removeMachine`: remove it by hand.");
  await compute.removeMachine(machine, signal);
}

export async function sweep(context: StepContext, when: "before" | "after"): Promise<void> {
  const { session } = context;
  session.facts.add(`swept ${when}`);
  const { strays, leftAlone } = straysAmong(await findMachines(context), session.state);
  if (JSON.stringify(leftAlone) !== JSON.stringify(session.state.leftAlone))
    await session.record({ type: "left-alone", machines: leftAlone });
  const left: Leftover[] = [];
  for (const machine of strays) {
    const reason = await removeStray(context, "machine", machine.id, () => removeStrayMachine(context, machine));
    if (reason !== null) left.push(stray("machine", machine.id, reason));
  }
  await noteStrays(session, "machine", left);
}
