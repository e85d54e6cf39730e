// Waiting until a condemned release may go, and destroying its stacks. The decision has just seen who has the address.
import { CutoverError } from "../../contracts/errors.js";
import { persistently } from "../../system/deadline.js";
import { formatDuration } from "../../system/durations.js";
import type { StepOf } from "../decision/step.js";
import { sendingIn } from "../decision/traffic.js";
import type { Observation } from "../decision/view.js";
import { locate } from "../locate.js";
import { holderOf, label, releaseWithMachine, withRole, poolName } from "../model/queries.js";
import { mayRunWorkers } from "../model/service.js";
import { isBalancer } from "../model/shares.js";
import { allOn, isSameSplit, isWithin } from "../model/split.js";
import { MACHINE, type Release, type StackRecord } from "../model/state.js";
import { isAnsweredBy, probeTraffic } from "../probe.js";
import { suiteFor } from "../proof.js";
import { observeRouting, readRouting } from "../routing.js";
import { DONE, type StepContext } from "../session.js";
import { ALL_AT_ONCE, destroyOperation } from "../world.js";
import { findMachines, removeStrayMachine } from "./sweep.js";
import { noteCutShort } from "./workers.js";

const POLL_MS = 1000;

export function wait(context: StepContext, step: StepOf<"drain" | "await-late-move">): Promise<Observation> {
  const { session, world, state, signal } = context;
  const { clock } = world;
  const [name, title] =
    step.kind === "drain"
      ? ["drain", `Drain ${label(step.release)}`]
      : ["late-move", `Wait for a move to ${label(step.release)} that may still land`];
  const end = clock.now() + step.ms;
  return session.step(name, title, async (progress) => {
    // The move back is repeated once for each time that the address stops serving.
    let wasServing = !session.seen.switch.resent;
    while (clock.now() < end) {
      progress(`${formatDuration(Math.ceil((end - clock.now()) / 1000) * 1000)} left`);
      await clock.sleep(Math.min(POLL_MS, Math.ceil(end - clock.now())), signal);
      if (step.kind === "drain") continue;
      const routing = await readRouting(context);
      const isSame = isBalancer(world.router) ? isSameSplit : isWithin;
      if (routing.kind === "known" && !isSame(routing.split, state.traffic.seen))
        return [DONE, "the address has moved"];
      const round = step.expects && (await probeTraffic(context, step.expects, await suiteFor(context, step.expects)));
      if (round?.kind === "passed") wasServing = true;
      else if (round && wasServing)
        return [{ kind: "stopped-serving", sending: sendingIn(state) }, "the address has stopped serving"];
    }
    return [wasServing ? { kind: "serving" } : DONE];
  });
}

/** The journal's list is not enough: a create that was cut off leaves a machine that only its stack or its tags show. */
export async function lookInto(context: StepContext, release: Release): Promise<Observation> {
  const { world, state } = context;
  const record = release.stacks.find(({ name }) => name === MACHINE);
  if (!record) return { kind: "would-delete", release: release.id, machines: [] };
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
  const named = [...new Set([...inStack, ...own.map((one) => one.id)])];
  // An adopted machine that a person has deleted no longer stands in the way.
  const isPoolAdopted = state.adoptedMachines.includes(poolName(state, release));
  const adopted = named.filter((id) => isPoolAdopted || state.adoptedMachines.includes(id));
  const statuses = await Promise.all(
    locate(
      context,
      adopted.map((id) => ({ id, host: null })),
    ),
  );
  const machines = named.filter((id) => statuses[adopted.indexOf(id)]?.state !== "gone");
  return { kind: "would-delete", release: release.id, machines };
}

/** Where the holder cannot be read, a journal that is stale has only the address itself to contradict it. */
async function assertNotAnswering(context: StepContext, release: Release): Promise<void> {
  const { world, state } = context;
  if (world.router.read || !state.address || state.removingAddress || release.machines.length === 0) return;
  if (await isAnsweredBy(context, release))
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

/** Whether a move landed on the release while it was being destroyed, so that the address now leads nowhere. */
async function isAddressLost(context: StepContext, release: Release): Promise<boolean> {
  const { state } = context;
  const live = withRole(state, "live");
  if (!live || holderOf(state) !== live.id || state.run?.outcome === null) return false;
  const routing = await observeRouting(context);
  return routing.kind === "known" && isWithin(routing.split, allOn(release.id));
}

/** The store may have kept the step waiting since the decision saw where the traffic is. */
async function isTrafficAsSeen(context: StepContext): Promise<boolean> {
  const { session, world, state } = context;
  if (state.run?.command === "destroy" || world.clock.now() - session.routingReadAt < POLL_MS) return true;
  const routing = await observeRouting(context);
  return routing.kind === "known" && isSameSplit(routing.split, state.traffic.seen);
}

export function destroy(
  context: StepContext,
  release: Release | null,
  { name, stack, timeoutMs }: StackRecord,
): Promise<Observation> {
  const { session, world, state, signal } = context;
  const machines = name === MACHINE ? release : null;
  const owner = release?.id ?? null;
  const title = machines ? `Destroy ${label(machines)}` : `Destroy the ${release ? "" : "shared "}stack ${name}`;
  return session.step(machines ? "destroy" : `destroy ${name}`, title, async () => {
    await session.record({ type: "stack-removing", release: owner, name });
    if (release && !(await isTrafficAsSeen(context))) return [DONE, "not yet: the address has to be looked at again"];
    // A machine that the stack never recorded would keep the stack's other resources from being deleted.
    if (machines?.machines.length === 0) await removeByTag(context, machines);
    const unasked =
      session.seen.run.inside.get(owner ?? "")?.wasAnswered === false ? ", which could not be asked for data" : "";
    if (machines && mayRunWorkers(machines))
      await noteCutShort(context, [
        `The workers of ${label(machines)} could not be stopped, and ended with their machine${unasked}.`,
      ]);
    const parallel = machines && machines.machines.length > 1 ? ALL_AT_ONCE : undefined;
    await world.engine.destroy(stack, { ...destroyOperation(context, timeoutMs), parallel });
    if (machines) {
      // A provider can take a failed delete for success.
      await removeByTag(context, machines);
      if (await isAddressLost(context, machines))
        return [{ kind: "address-lost", release: machines.id }, "the address has to be brought back first"];
      await world.compute.removeRemains?.({ environmentId: state.environmentId, release: machines.id }, signal);
    }
    await session.record({ type: "stack-removed", release: owner, name });
    return [DONE];
  });
}
