// `cutover adopt`: accepts the address's present holder as live, after drift or a lost store.
import { CutoverError } from "../contracts/errors.js";
import { holderToAdopt, requireRouting, strand, warnOfAdopted, type Conclusion, type Owner } from "../rollout/index.js";
import { holderOf, isGoingBack, label, nameOf, pauseOf, withRole } from "../rollout/model/queries.js";
import { driftError, isAllOn } from "../rollout/model/routing.js";
import { hasService } from "../rollout/model/service.js";
import type { AddressRecord } from "../rollout/model/state.js";
import { foreignAmong, straysAmong } from "../rollout/model/strays.js";
import { assertSecretsSet } from "../system/unset-secrets.js";
import { addToHistory, settingsOf, type CommandContext } from "./command.js";
import { describeRun, waysToEnd } from "./runs.js";

async function findAddress({ world, state, signal }: Owner): Promise<AddressRecord | null> {
  if (state.address) return state.address;
  const address = await world.router.findAddress?.(signal);
  return address ? { address, stack: null, call: null } : null;
}

/**
 * Ends an open run where it stands, if drift has cut it short or it cannot go back. A run that could still be finished
 * or undone makes `adopt` refuse.
 */
async function endOpenRun(owner: Owner): Promise<void> {
  const { state, world } = owner;
  const { run } = state;
  if (!run) return;
  const routing = await requireRouting(owner);
  if (isGoingBack(state) && isAllOn(routing, run.green) && holderOf(state) === run.green) {
    await owner.record(strand({ state, config: world.config }, "Its holder was adopted instead of going back."));
  } else if (run.command === "destroy" || (run.phase !== "clean-up" && !driftError(state, routing, true))) {
    throw new CutoverError(
      "run-interrupted",
      `\`${describeRun(run)}\` ${pauseOf(run) ? "is paused" : "was interrupted"}, and accounts for where the address is.`,
      {
        hint: waysToEnd(owner.state, run),
      },
    );
  }
  await owner.drive("settle");
}

async function afterAligningWorkers(owner: Owner, outcome: Conclusion["outcome"]): Promise<Conclusion> {
  const tended = owner.state.releases.some(hasService) ? await owner.drive("workers") : null;
  return tended?.error?.code === "workers-not-running" ? tended : { outcome };
}

export async function adopt(context: CommandContext): Promise<Conclusion> {
  const { world, signal } = context;
  assertSecretsSet(world.config, "checks");
  await context.readCompatible();
  return context.locked("adopt", async (owner) => {
    const startedAt = world.clock.date();
    const before = withRole(owner.state, "live")?.id;
    await endOpenRun(owner);
    const { state } = owner;
    const tagged = (await world.compute.findMachines?.(signal)) ?? [];
    const foreign = foreignAmong(tagged, state);
    const address = await findAddress(owner);
    const holder = await holderToAdopt({ ...context.reader({ ...state, address }), signal: owner.signal });
    if (holder === null && foreign.length === 0) {
      const now = withRole(state, "live");
      if (now) return afterAligningWorkers(owner, now.id === before ? "unchanged" : "ok");
      const hint = "Name an existing IP in the platform's `address` option, or start with `cutover deploy <version>`.";
      throw new CutoverError(
        "nothing-to-adopt",
        "No machine has the environment's address, so there is nothing to adopt.",
        { hint },
      );
    }
    // These machines were built from another store, or from a copy of this one, so their workers cannot be stopped from
    // here.
    const others = [...foreign, ...straysAmong(tagged, state).leftAlone]
      .map(({ id }) => id)
      .filter((id) => !state.adoptedMachines.includes(id));
    if (others.length > 0) {
      const machines = [...new Set([...(state.foreignWorkers ?? []), ...others])];
      await owner.record({ type: "foreign-workers", machines });
    }
    await owner.record({
      type: "adopted",
      settings: settingsOf(world),
      address,
      holder,
      strangers: foreign.map((one) => one.environmentId),
    });
    if (foreign.length > 0) {
      const message = `cutover will never destroy ${foreign.map(({ id }) => id).join(", ")}. Remove them by hand once a deploy has replaced them.`;
      world.emit({ type: "warning", message });
    }
    const conclusion = await afterAligningWorkers(owner, "ok");
    const live = withRole(owner.state, "live");
    await warnOfAdopted(owner, nameOf(live));
    await addToHistory(owner, "adopt", startedAt, conclusion.outcome, live ? `Accepted ${label(live)} as live.` : null);
    return conclusion;
  });
}
