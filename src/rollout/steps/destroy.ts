// Waiting until a condemned release may go, and destroying its stacks. The decision has just seen who has the address.
import { formatDuration } from "../../system/durations.js";
import type { Action } from "../decision/step.js";
import { label, releaseWithMachine, withRole } from "../model/queries.js";
import { MACHINE, type Release, type StackRecord } from "../model/state.js";
import { observeHolder, readHolder } from "../observe.js";
import { destroyOperation, type StepContext } from "./context.js";
import { removeStrayMachine } from "./sweep.js";

const POLL_MS = 1000;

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
    }
    return null;
  });
}

/** Whatever still carries the release's tags, except a machine that another release has adopted. */
async function removeByTag(context: StepContext, release: Release): Promise<void> {
  const { session, world, state, signal } = context;
  for (const machine of (await world.platform.findMachines?.(signal)) ?? []) {
    const isOurs = machine.environmentId === state.environmentId && machine.release === release.id;
    if (!isOurs || (releaseWithMachine(state, machine.id)?.id ?? release.id) !== release.id) continue;
    await session.lease.renew();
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
    // A machine that the stack never recorded would keep the stack's other resources from being deleted.
    if (machines?.machines.length === 0) await removeByTag(context, machines);
    await world.engine.destroy(stack, destroyOperation(context, timeoutMs));
    if (machines) {
      // A provider can take a failed delete for success.
      await removeByTag(context, machines);
      await askAgain(context, machines);
      await world.platform.removeRemains?.({ environmentId: state.environmentId, release: machines.id }, signal);
    }
    await session.record({ type: "stack-removed", release: owner, name });
    return null;
  });
}
