// `cutover prepare`: makes a spare, unless one fits. It gives the lock up to any other command that wants it.
import type { CommandOptions } from "../contracts/environment.js";
import { CutoverError } from "../contracts/errors.js";
import type { LockOwner, Result } from "../contracts/results.js";
import { assertSparePossible, type Conclusion, type Owner } from "../rollout/index.js";
import { isTearingDown, isTrafficInPlay, label } from "../rollout/model/queries.js";
import { isDueForRenewal, PREPARE, spareIn, whySpent } from "../rollout/model/spare.js";
import type { State } from "../rollout/model/state.js";
import { addToHistory, assertNotFrozen, CommandContext, conclusionOf } from "./command.js";

const QUEUE_POLL_MS = 250;
/** The commands that would take the spare, and have the time to wait for the cloud to create it. */
const TAKERS = /^(deploy|restart)\b/;
/** For how long they wait at most, from when the lease was taken. A cloud creates a machine in a little over a minute. */
const CREATE_LIMIT_MS = 90_000;

/**
 * A create that is cut off is lost, and a deploy would have to begin its own. So it is quicker for a deploy to let the
 * create end. Nothing else is worth a wait, because the deploy can finish the spare from any other point. One that finds a
 * switch unfinished does not wait, since it may have to take the traffic from a failing release.
 */
function isWorthWaitingFor(state: State, { command }: LockOwner, leasedForMs: number): boolean {
  const spare = spareIn(state);
  if (!spare || !TAKERS.test(command) || isTrafficInPlay(state)) return false;
  const isCreatingBalancer = spare.stacks.length === 0 && state.addressAttempt !== null && state.address === null;
  return isCreatingBalancer || (spare.stacks[0]?.status === "creating" && leasedForMs < CREATE_LIMIT_MS);
}

/** Resolves with the first waiter that the lease should go to now. */
async function firstToGiveWayTo(owner: Owner, signal: AbortSignal): Promise<LockOwner> {
  const { lock, clock } = owner.world;
  for (const leasedAt = clock.now(); ;) {
    const waiter = (await lock.waiters()).find(
      (one) => one.command !== PREPARE && !isWorthWaitingFor(owner.state, one, clock.now() - leasedAt),
    );
    if (waiter) return waiter;
    await clock.sleep(QUEUE_POLL_MS, signal);
  }
}

/** Runs `body` under the lease until it ends, or until another command wants the lease. The outcome is then "busy". */
async function givingWay(
  command: CommandContext,
  options: CommandOptions,
  body: (owner: Owner) => Promise<Conclusion>,
): Promise<Conclusion> {
  const { world, signal } = command;
  const [wanted, ended] = [new AbortController(), new AbortController()];
  const context = new CommandContext(world, AbortSignal.any([signal, wanted.signal]), options);
  const giveWayTo = ({ user, host, command }: LockOwner): void => {
    if (ended.signal.aborted) return;
    world.emit({ type: "info", message: `Giving way to ${user}@${host}, for \`${command}\`.` });
    wanted.abort("another command wants the lock");
  };
  try {
    return await context.locked(PREPARE, (owner) => {
      firstToGiveWayTo(owner, ended.signal).then(giveWayTo, () => undefined);
      return body(owner).finally(() => ended.abort("the spare needs the lock no longer"));
    });
  } catch (error) {
    if (!wanted.signal.aborted || signal.aborted) throw error;
    return { outcome: "busy" };
  } finally {
    command.learnFrom(context);
  }
}

/** No release is being judged here, so a machine that fails gets the outcome "error" instead of "rejected". */
function asFailure(error: unknown): Conclusion {
  const { outcome, ...rest } = conclusionOf(error);
  return { ...rest, outcome: outcome === "rejected" ? "error" : outcome };
}

export async function prepare(context: CommandContext, options: CommandOptions): Promise<Conclusion> {
  const { world } = context;
  assertSparePossible(world);
  world.engine.warm();
  await context.readExisting();
  return givingWay(context, options, async (owner) => {
    assertNotFrozen(owner.state);
    if (isTearingDown(owner.state))
      throw new CutoverError("run-interrupted", "`cutover destroy` was interrupted.", {
        hint: "Finish it with `cutover destroy`.",
      });
    const [startedAt, before] = [world.clock.date(), owner.state.releaseCount];
    const conclusion = await owner.drive("prepare").catch((error: unknown) => {
      owner.signal.throwIfAborted();
      return asFailure(error);
    });
    const spare = spareIn(owner.state);
    const reason = conclusion.error ? `It failed with ${conclusion.error.code}.` : spare && `Made ${label(spare)}.`;
    if (conclusion.outcome === "ok" || owner.state.releaseCount > before)
      await addToHistory(owner, PREPARE, startedAt, conclusion.outcome, reason ?? null);
    return conclusion;
  }).finally(() => context.read().catch(() => null));
}

/** What there is to do for the spare after a command with that result, or null. */
function goalAfter({ world, state }: CommandContext, result: Result): "prepare" | "drop-spare" | null {
  const { config, clock } = world;
  if (!state || isTearingDown(state)) return null;
  const [spare, now] = [spareIn(state), clock.date().getTime()];
  if (!config.spare.isKept || state.freeze || !(result.live ?? result.staged))
    return spare && whySpent(spare, config, now) ? "drop-spare" : null;
  const isDown = result.spare?.machines.some(({ down }) => down);
  return !spare?.spare.isStocked || isDown || isDueForRenewal(spare, config, now) ? "prepare" : null;
}

/**
 * Removes a spare that has expired and, with `spare: true`, makes the next. It comes after a command has its result, so
 * it only ever warns. Returns whether the state may have changed.
 */
export async function keepSpare(context: CommandContext, result: Result): Promise<boolean> {
  const { world, signal } = context;
  const goal = goalAfter(context, result);
  if (!goal) return false;
  const keep = async (): Promise<Conclusion> => {
    if (goal === "prepare") assertSparePossible(world);
    if ((await world.lock.glance(signal))?.isBeating) return { outcome: "busy" };
    return givingWay(context, {}, async (owner) => {
      // Another command may have destroyed or frozen the environment since this one gave the lease up.
      const { runCount, freeze } = owner.state;
      const isOvertaken = runCount !== context.state?.runCount || (goal === "prepare" && freeze !== null);
      return isOvertaken ? { outcome: "busy" } : owner.drive(goal);
    });
  };
  const { outcome, error } = await keep().catch(conclusionOf);
  if (error && outcome !== "locked" && !signal.aborted) {
    const what = goal === "prepare" ? "No spare was made" : "The spare was not removed";
    world.emit({ type: "warning", message: `${what}. ${error.message}` });
  }
  return true;
}
