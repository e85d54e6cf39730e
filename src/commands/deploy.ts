// `cutover deploy`: resumes the open run if it is the same deploy, and otherwise gets that out of the way and starts a
// new one.
import type { DeployOptions } from "../contracts/environment.js";
import { CutoverError, invalid } from "../contracts/errors.js";
import type { OrderReport } from "../contracts/results.js";
import {
  assertHonoured,
  findDeath,
  findLoss,
  hasSameInputs,
  tryInputs,
  type Conclusion,
  type Owner,
  type Reader,
  type World,
} from "../rollout/index.js";
import { highestOrder } from "../rollout/model/order.js";
import { greenOf, hasReached, pauseOf, withRole } from "../rollout/model/queries.js";
import { idleWorkers } from "../rollout/model/service.js";
import { isBalancer } from "../rollout/model/shares.js";
import type { Run, RunOptions, State } from "../rollout/model/state.js";
import { assertNoForeignMachines } from "../rollout/model/strays.js";
import { assertSecretsSet } from "../system/unset-secrets.js";
import { assertVersion } from "../system/versions.js";
import { assertNotFrozen, type CommandContext } from "./command.js";
import { carryOn, clearAway, startRun } from "./runs.js";

type Flags = Omit<RunOptions, "automatic" | "currentConfig">;

/** Fills in the flags' defaults. Throws if the flags or the config ask for something that cannot be done. */
export function flagsOf(world: World, options: DeployOptions): Flags {
  const { config } = world;
  const {
    promote = config.autoPromote,
    replace = false,
    keepFailed = false,
    irreversible = false,
    allowDelete = false,
    full,
    order,
  } = options;
  if (order !== undefined && !(Number.isSafeInteger(order) && order >= 0))
    throw invalid(
      "invalid-usage",
      "order must be a whole number, 0 or more.",
      "Give one that grows with each commit or pipeline.",
    );
  assertHonoured(world);
  if (irreversible && config.steps.length > 0 && !full) {
    const message = "An --irreversible release cannot be shifted in steps, since each of them relies on going back.";
    throw invalid("invalid-usage", message, "Add --full, to give it all the traffic at once.");
  }
  return {
    promote,
    replace,
    keepFailed,
    irreversible,
    allowDelete,
    ...(full && { full }),
    ...(order !== undefined && { order }),
  };
}

const WHY_IT_COUNTS: Record<OrderReport["because"], string> = {
  deployed: "was deployed",
  staged: "is staged",
  migrated: "has begun its migration",
  "on-trial": "has traffic",
};

/**
 * Whether a release with a higher `--order` has been live, begun its migration, is staged, or has traffic. If so, it
 * warns.
 */
export function isSuperseded({ emit }: World, state: State | null, { order }: Flags): boolean {
  const later = state && highestOrder(state);
  if (!later || order === undefined || later.order <= order) return false;
  const message = `Nothing is deployed: --order ${order} is below ${later.order}, that of ${later.version ?? "a later release"}, which ${WHY_IT_COUNTS[later.because]}. To deploy it all the same, leave --order out.`;
  emit({ type: "warning", message });
  return true;
}

export async function isSameDeploy(reader: Reader, run: Run, version: string, flags: Flags): Promise<boolean> {
  const hasSameFlags = (["promote", "keepFailed", "irreversible", "allowDelete"] as const).every(
    (flag) => run.options[flag] === flags[flag],
  );
  // Repeating the deploy that staged a release must not undo a promote of that release which is paused at a share.
  const isItsPromote = run.command === "promote" && pauseOf(run) !== undefined;
  const isSameRun = isItsPromote || (run.command === "deploy" && hasSameFlags);
  if (!isSameRun || run.version !== version || (flags.replace && !run.options.replace)) return false;
  const green = greenOf(reader.state);
  if (!green) return run.green === null;
  return hasSameInputs(reader, green).catch((error: unknown) => {
    if (error instanceof CutoverError && error.outcome === "invalid") return false;
    throw error;
  });
}

/**
 * Whether the open run's green may keep the traffic, if it has it all, until the new deploy replaces it. It may not
 * when the deploy is of blue's version, since that is a request to go back.
 */
export function mayOvertake(state: State, run: Run, version: string): boolean {
  const isBack = version !== run.version && version === withRole(state, "live")?.version;
  return run.phase === "forward" && hasReached(run, "sent") && !isBack;
}

/**
 * Whether the resumed run failed with blue dead too, as after a reboot. That says nothing about the version, so the
 * deploy starts a new run.
 */
async function hasLeftNothingAlive(owner: Owner, { outcome, error }: Conclusion): Promise<boolean> {
  const live = withRole(owner.state, "live");
  if (outcome !== "attention" || error?.code === "drift") return false;
  return live !== undefined && (await (isBalancer(owner.world.router) ? findLoss : findDeath)(owner, live)) !== null;
}

/** A superseded deploy changes nothing, except that it starts workers which an interrupted run has left stopped. */
async function standAside(owner: Owner): Promise<Conclusion> {
  const tended = idleWorkers(owner.state) && (await owner.drive("workers"));
  return tended?.error ? tended : { outcome: "superseded" };
}

export async function deploy(context: CommandContext, version: string, options: DeployOptions): Promise<Conclusion> {
  const { world } = context;
  const flags = flagsOf(world, options);
  assertVersion(version);
  assertSecretsSet(world.config, "checks", "hooks", "build");
  world.engine.warm();
  const before = await context.readCompatible();
  // The open run is ignored here, since its green may yet fail. That case is decided under the lock.
  const isAtRest = before !== null && idleWorkers(before) === null;
  if (isAtRest && isSuperseded(world, { ...before, run: null }, flags)) return { outcome: "superseded" };
  await tryInputs(world, before, version);
  // Refuse another store's machines before taking the lock, so that this store stays empty for `state move`. If the
  // lookup fails, the preflight asks again.
  if (!before)
    assertNoForeignMachines((await world.compute.findMachines?.(context.signal).catch(() => [])) ?? [], null);

  return context.locked(`deploy ${version}`, async (owner) => {
    if (isSuperseded(world, owner.state, flags)) return standAside(owner);
    assertNotFrozen(owner.state);
    await world.keyring.passphrase();
    const { run } = owner.state;
    if (run && (await isSameDeploy(owner, run, version, flags))) {
      const { order = -1 } = flags;
      if (order > (run.options.order ?? -1)) await owner.record({ type: "reordered", order });
      try {
        const conclusion = await carryOn(owner, flags.full && flags.promote ? { full: true } : undefined);
        if (!(await hasLeftNothingAlive(owner, conclusion))) return conclusion;
      } catch (error) {
        // "not-serving": the run's green was proven, but has died since. A new run replaces it.
        if (!(error instanceof CutoverError && error.code === "not-serving")) throw error;
      }
    } else if (run) {
      if (mayOvertake(owner.state, run, version)) await owner.drive("settle");
      if (owner.state.run) await clearAway(owner, { command: "deploy", forced: false });
      // Ask again, because the stopped run's green keeps the address if it is irreversible.
      if (isSuperseded(world, owner.state, flags)) return standAside(owner);
    }
    return startRun(owner, { command: "deploy", version, options: flags });
  });
}
