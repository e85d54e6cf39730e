// Accepting the address's present holder as live, after drift or a lost store.
import { attention, CutoverError } from "../contracts/errors.js";
import { straysAmong } from "../rollout/decision/clean-up.js";
import { driftError, strand } from "../rollout/decision/outcome.js";
import { isAllOn } from "../rollout/decision/view.js";
import type { Conclusion } from "../rollout/decision/step.js";
import { drive } from "../rollout/loop.js";
import type { Adoptee } from "../rollout/model/entries.js";
import { addressOf, certain, findRelease, holderOf, isGoingBack, label } from "../rollout/model/queries.js";
import { nameOf, pauseOf, releaseWithMachine, withRole } from "../rollout/model/queries.js";
import { hasService, WORKERS_DOWN } from "../rollout/model/service.js";
import { holderIn } from "../rollout/model/split.js";
import type { AddressRecord } from "../rollout/model/state.js";
import { requireRouting } from "../rollout/routing.js";
import type { Reader } from "../rollout/world.js";
import type { Session } from "../rollout/session.js";
import { probeAdoptee } from "../rollout/steps/address.js";
import { warnOfAdopted } from "../rollout/steps/forewarn.js";
import { strangersAmong } from "../rollout/steps/preflight.js";
import { assertSecretsSet } from "../system/unset-secrets.js";
import { note, settingsOf, type CommandContext } from "./command.js";
import { describeRun, waysToEnd } from "./runs.js";

async function findAddress({ world, state, signal }: Session): Promise<AddressRecord | null> {
  if (state.address) return state.address;
  const address = await world.router.findAddress?.(signal);
  return address ? { address, stack: null, call: null } : null;
}

/** A run that drift has cut short, or that cannot go back, ends where it is. Any other has to be finished or undone first. */
async function endOpenRun(session: Session): Promise<void> {
  const { state, world } = session;
  const { run } = state;
  if (!run) return;
  const routing = await requireRouting(session);
  if (isGoingBack(state) && isAllOn(routing, run.green) && holderOf(state) === run.green) {
    await session.record(strand({ state, config: world.config }, "Its holder was adopted instead of going back."));
  } else if (run.command === "destroy" || (run.outcome === null && !driftError(state, routing, true))) {
    throw new CutoverError(
      "run-interrupted",
      `\`${describeRun(run)}\` ${pauseOf(run) ? "is paused" : "was interrupted"}, and accounts for where the address is.`,
      {
        hint: waysToEnd(session.state, run),
      },
    );
  }
  await drive(session, "settle");
}

/** Null where nobody has the address, or the live release does. */
async function holderToAdopt(reader: Reader): Promise<string | Adoptee | null> {
  const { state } = reader;
  const routing = await requireRouting(reader);
  const adopted = (machineId: string): Promise<Adoptee> =>
    probeAdoptee(
      reader,
      addressOf(state),
      machineId,
      routing.machines.filter((id) => id !== machineId),
    );
  const owners = new Set(routing.machines.map((id) => releaseWithMachine(state, id)?.id));
  const arePools = reader.world.router.can.weights === "percent";
  if ((arePools ? routing.machines.length : owners.size) > 1) {
    const hint = "Give one of them all the traffic at the balancer, and run `cutover adopt` again.";
    throw attention("split-traffic", "Several releases share the traffic, and only one can be live.", hint);
  }
  if (routing.kind === "stranger") return adopted(routing.machineId);
  const release = findRelease(state, holderIn(routing.split));
  if (!release || release.role === "live") return null;
  // Condemning is final, so the machine lives on as an adopted one, which is never destroyed while it is in use.
  return release.role === "condemned"
    ? adopted(routing.machines[0] ?? certain(release.machines[0], "machine").id)
    : release.id;
}

async function withWorkersTended(session: Session, outcome: Conclusion["outcome"]): Promise<Conclusion> {
  const tended = session.state.releases.some(hasService) ? await drive(session, "workers") : null;
  return tended?.error?.code === WORKERS_DOWN ? tended : { outcome };
}

export async function adopt(context: CommandContext): Promise<Conclusion> {
  const { world, signal } = context;
  assertSecretsSet(world.config, "checks");
  await context.readCompatible();
  return context.locked("adopt", async (session) => {
    const startedAt = world.clock.date();
    const before = withRole(session.state, "live")?.id;
    await endOpenRun(session);
    const { state } = session;
    const tagged = (await world.compute.findMachines?.(signal)) ?? [];
    const strangers = strangersAmong(tagged, state);
    const address = await findAddress(session);
    const holder = await holderToAdopt({ ...context.reader({ ...state, address }), signal: session.signal });
    if (holder === null && strangers.length === 0) {
      const now = withRole(state, "live");
      if (now) return withWorkersTended(session, now.id === before ? "unchanged" : "ok");
      const hint = "Name an existing IP in the platform's `address` option, or start with `cutover deploy <version>`.";
      throw new CutoverError(
        "nothing-to-adopt",
        "No machine has the environment's address, so there is nothing to adopt.",
        { hint },
      );
    }
    // Built from another store, or from a copy of this one.
    const foreign = [...strangers, ...straysAmong(tagged, state).leftAlone]
      .map(({ id }) => id)
      .filter((id) => !state.adoptedMachines.includes(id));
    if (foreign.length > 0) {
      const machines = [...new Set([...(state.foreignWorkers ?? []), ...foreign])];
      await session.record({ type: "foreign-workers", machines });
    }
    await session.record({
      type: "adopted",
      settings: settingsOf(world),
      address,
      holder,
      strangers: strangers.map((one) => one.environmentId),
    });
    if (strangers.length > 0) {
      const message = `cutover will never destroy ${strangers.map(({ id }) => id).join(", ")}. Remove them by hand once a deploy has replaced them.`;
      world.emit({ type: "warning", message });
    }
    const conclusion = await withWorkersTended(session, "ok");
    const live = withRole(session.state, "live");
    await warnOfAdopted(session, nameOf(live));
    await note(session, "adopt", startedAt, conclusion.outcome, live ? `Accepted ${label(live)} as live.` : null);
    return conclusion;
  });
}
