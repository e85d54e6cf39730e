// Machines that carry our tags but that no stack knows: a create that was cut off, landed late, or made two.
import { CutoverError, toCutoverError } from "../../contracts/errors.js";
import type { TaggedMachine } from "../../contracts/platform.js";
import type { Leftover } from "../../contracts/results.js";
import { ask } from "../deadlines.js";
import { stray, straysAmong, straysEntry } from "../decision/clean-up.js";
import type { Observation } from "../decision/view.js";
import { findRelease, poolName } from "../model/queries.js";
import type { State } from "../model/state.js";
import { DONE, isFatal, type Session, type StepContext } from "../session.js";
import type { Reader } from "../world.js";

/** Empty where the platform cannot find any. */
export async function findMachines(reader: Reader): Promise<TaggedMachine[]> {
  const { findMachines: find } = reader.world.compute;
  return find ? ask(reader, "find", find) : [];
}

export async function noteStrays(session: Session, kind: Leftover["kind"], strays: Leftover[]): Promise<void> {
  const entry = straysEntry(session.state, kind, strays);
  if (entry) await session.record(entry);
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
      return [DONE];
    });
    return null;
  } catch (thrown) {
    signal.throwIfAborted();
    const error = toCutoverError(thrown);
    if (isFatal(error)) throw error;
    return error.message;
  }
}

/** A pool has only the machines that the journal lists. Of a release that the journal has forgotten, it may have any. */
function isSpare(state: State, { id, release }: TaggedMachine): boolean {
  return findRelease(state, release)?.machines.every((machine) => machine.id !== id) ?? false;
}

export async function removeStrayMachine(context: StepContext, machine: TaggedMachine): Promise<void> {
  const { world, state, signal } = context;
  const { compute, router } = world;
  const address = state.run?.command === "destroy" ? null : state.address?.address;
  const shares = (address && (await router.read?.(address, signal))) ?? {};
  if (machine.id in shares || (poolName(state, { id: machine.release }) in shares && !isSpare(state, machine)))
    throw new CutoverError("has-address", "It has the address.");
  if (!compute.removeMachine)
    throw new CutoverError("cannot-remove", "The platform has no `removeMachine`: remove it by hand.");
  await compute.removeMachine(machine, signal);
}

export async function sweep(context: StepContext, when: "before" | "after"): Promise<Observation> {
  const { session } = context;
  const { strays, leftAlone } = straysAmong(await findMachines(context), session.state);
  if (JSON.stringify(leftAlone) !== JSON.stringify(session.state.leftAlone))
    await session.record({ type: "left-alone", machines: leftAlone });
  const left: Leftover[] = [];
  for (const machine of strays) {
    const reason = await removeStray(context, "machine", machine.id, () => removeStrayMachine(context, machine));
    if (reason !== null) left.push(stray("machine", machine.id, reason));
  }
  await noteStrays(session, "machine", left);
  return { kind: "swept", when };
}
