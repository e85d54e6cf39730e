// Waiting until a condemned release may go, and destroying its stacks. The decision has just seen who has the address.
import { CutoverError } from "../../contracts/errors.js";
import { persistently } from "../../system/deadline.js";
import { formatDuration } from "../../system/durations.js";
import type { Action } from "../decision/step.js";
import { sentFact } from "../decision/traffic.js";
import { isGoingBack, label, releaseWithMachine, withRole } from "../model/queries.js";
import { MACHINE, type Release, type StackRecord } from "../model/state.js";
import { observeHolder, readHolder } from "../observe.js";
import { probeTraffic } from "../outage.js";
import { locate, probeAddress } from "../probe.js";
import { examFor } from "../proof.js";
import { destroyOperation, type StepContext } from "./context.js";
import { findMachines, removeStrayMachine } from "./sweep.js";

const POLL_MS = 1000;

/**
 * Where the holder cannot be read, a late move to a failed green shows only in the checks. The move back is then sent
 * again, and not a further time until the address has passed in between.
 */
async function hasLandedUnseen(context: StepContext): Promise<boolean> {
  const { session, world, state } = context;
  const blue = withRole(state, "live");
  if (world.router.read || !blue || state.switch?.purpose !== "back" || !isGoingBack(state)) return false;
  const sentAgain = `sent again in switch ${state.switch.id}` as const;
  const hasPassed = (await probeTraffic(context, blue, await examFor(context, blue))).kind === "passed";
  if (hasPassed) session.facts.delete(sentAgain);
  if (hasPassed || session.facts.has(sentAgain)) return false;
  session.facts.add(sentAgain).delete(sentFact(state, state.switch));
  return true;
}

export async function wait(
  context: StepContext,
  { release, reason, ms }: Extract<Action, { kind: "wait" }>,
): Promise<void> {
  const { session, world, state, signal } = context;
  const { clock } = world;
  const title =
    reason === "drain" ? `Drain ${label(release)}` : `Wait for a move to ${label(release)} that may still land`;
  const end = clock.now() + ms;
  await session.step(reason === "drain" ? "drain" : "late-move", title, async (progress) => {
    while (clock.now() < end) {
      progress(`${formatDuration(Math.ceil((end - clock.now()) / 1000) * 1000)} left`);
      await clock.sleep(Math.min(POLL_MS, Math.ceil(end - clock.now())), signal);
      const holder = reason === "drain" ? null : await readHolder(context);
      if (holder?.kind === "release" && holder.id !== state.holder) return "the address has moved";
      if (reason === "late move" && (await hasLandedUnseen(context))) return "the address has stopped serving";
    }
    return null;
  });
}

/** The journal's list is not enough: a create that was cut off leaves a machine that only its stack or its tags show. */
export async function lookInto(context: StepContext, release: Release): Promise<void> {
  const { session, world, state } = context;
  const record = release.stacks.find(({ name }) => name === MACHINE);
  if (!record) return void session.doomed.set(release.id, []);
  await assertNotAnswering(context, release);
  const [{ ids, texts }, tagged] = await Promise.all([
    persistently(world.clock, world.config.leaseMs, context.signal, () =>
      world.engine.contents(record.stack, destroyOperation(context, record.timeoutMs)),
    ),
    findMachines(context),
  ]);
  const listed = release.machines.map(({ id }) => id);
  const own = tagged.filter((one) => one.environmentId === state.environmentId && one.release === release.id);
  // A program of the user's may know a machine by another name than its resource's id.
  const inStack = ids.length === 0 ? [] : [...ids, ...(listed.length > 0 ? listed : texts)];
  const doomed: string[] = [];
  for (const id of new Set([...inStack, ...own.map((one) => one.id)])) {
    const isGone = state.adoptedMachines.includes(id) && (await locate(context, { id, host: null })).state === "gone";
    if (!isGone) doomed.push(id);
  }
  session.doomed.set(release.id, doomed);
}

/** Where the holder cannot be read, a journal that is stale has only the address itself to contradict it. */
async function assertNotAnswering(context: StepContext, release: Release): Promise<void> {
  const { world, state } = context;
  if (world.router.read || !state.address || state.removingAddress || release.machines.length === 0) return;
  const { results, releases } = await probeAddress(context, null, world.config);
  const mayAnswer = state.releases.filter(({ id, role }) => role !== "condemned" || id === state.holder);
  const isUnique = mayAnswer.every(({ version }) => version !== release.version);
  const isNamed = releases.length > 0 && releases.every((id) => id === release.id);
  if (isNamed || (isUnique && results.some(({ version }) => version !== null && version === release.version)))
    throw new CutoverError("has-address", "The address answers as this release.");
}

/** Whatever still carries the release's tags, except a machine that another release has adopted. */
async function removeByTag(context: StepContext, release: Release): Promise<void> {
  const { session, state } = context;
  for (const machine of await findMachines(context)) {
    const isOurs = machine.environmentId === state.environmentId && machine.release === release.id;
    if (!isOurs || (releaseWithMachine(state, machine.id)?.id ?? release.id) !== release.id) continue;
    await session.assertOwner();
    await removeStrayMachine(context, machine);
  }
}

/** If a move landed on the machine while it was being destroyed, the address is now on nothing. */
async function askAgain(context: StepContext, release: Release): Promise<void> {
  const { session, state } = context;
  const live = withRole(state, "live");
  if (!live || state.holder !== live.id || state.run?.outcome === null) return;
  const holder = await observeHolder(context);
  if (holder.kind === "nobody" || (holder.kind === "release" && holder.id === release.id)) {
    await session.record({ type: "moved", to: null });
    await session.record({ type: "switch-begun", from: null, to: live.id, purpose: "repair", reason: "rollback" });
  }
}

/** The store may have kept the step waiting since the decision saw who has the address. */
async function isHolderAsSeen(context: StepContext): Promise<boolean> {
  const { session, world, state } = context;
  if (state.run?.command === "destroy" || world.clock.now() - session.holderReadAt < POLL_MS) return true;
  const holder = await observeHolder(context);
  return holder.kind === "release" ? holder.id === state.holder : holder.kind === "nobody" && state.holder === null;
}

export async function destroy(
  context: StepContext,
  release: Release | null,
  { name, stack, timeoutMs }: StackRecord,
): Promise<void> {
  const { session, world, state, signal } = context;
  const machines = name === MACHINE ? release : null;
  const owner = release?.id ?? null;
  const title = machines ? `Destroy ${label(machines)}` : `Destroy the ${release ? "" : "shared "}stack ${name}`;
  await session.step(machines ? "destroy" : `destroy ${name}`, title, async () => {
    await session.record({ type: "stack-removing", release: owner, name });
    if (release && !(await isHolderAsSeen(context))) return "not yet: the address has to be looked at again";
    // A machine that the stack never recorded would keep the stack's other resources from being deleted.
    if (machines?.machines.length === 0) await removeByTag(context, machines);
    await world.engine.destroy(stack, destroyOperation(context, timeoutMs));
    if (machines) {
      // A provider can take a failed delete for success.
      await removeByTag(context, machines);
      await askAgain(context, machines);
      await world.compute.removeRemains?.({ environmentId: state.environmentId, release: machines.id }, signal);
    }
    await session.record({ type: "stack-removed", release: owner, name });
    return null;
  });
}
