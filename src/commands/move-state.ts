// `cutover state move`. It first copies everything into the new store, which stays closed to other commands. One record
// in the old store then hands the environment over.
import type { StateConfig } from "../contracts/config.js";
import type { StateOptions } from "../contracts/environment.js";
import { CutoverError, hasCode, invalid } from "../contracts/errors.js";
import type { StateResult } from "../contracts/results.js";
import type { Conclusion, Owner, World } from "../rollout/index.js";
import { journalText } from "../rollout/model/text.js";
import { settingOf, urlOfStore } from "../system/store-names.js";
import { addToHistory, CommandContext, lockWaitMs } from "./command.js";

const COMMAND = "state move";

async function contextAt(
  { world, signal }: CommandContext,
  state: StateConfig,
  options: StateOptions,
): Promise<CommandContext> {
  const { emit, compute, router } = world;
  return new CommandContext({ ...(await world.withStore(state)), emit, compute, router }, signal, options);
}

/**
 * Copies the state under the target's lease, which keeps other commands out until the copy has marked that store
 * closed.
 */
async function copyInto(owner: Owner, target: World, id: string, options: StateOptions): Promise<void> {
  const { world, signal } = owner;
  await target.prepareStore();
  const lease = await target.lock.acquire({ command: COMMAND, waitMs: lockWaitMs(options), signal });
  const assertOwner = (): void => {
    for (const cut of [signal, lease.lost]) cut.throwIfAborted();
    // If the process was suspended, a lease may have run out before its timer has fired.
    if (Math.min(owner.leaseLeftMs(), lease.leftMs()) > 0) return;
    throw new CutoverError("lease-lost", "The move lost its lock, and stopped.", {
      hint: "Run the same command again.",
    });
  };
  const { wasKeyFileReplaced } = await world.mover
    .copy(world.config.state, target.config.state, id, assertOwner)
    .finally(() => lease.release());
  const message = "The key file stays behind. Every runner now needs the PULUMI_CONFIG_PASSPHRASE that is set here.";
  if (wasKeyFileReplaced) world.emit({ type: "info", message });
}

async function handOver(source: CommandContext, target: World, options: StateOptions): Promise<void> {
  const { mover, config, clock } = source.world;
  const to = target.config.state;
  await mover.check(config.state, to);
  await source.locked(COMMAND, async (owner) => {
    if (await mover.isSameStore(config.state, to)) return;
    const id = clock.randomId(16);
    await owner.show("copy-state", `Copy the state to ${urlOfStore(to)}`, async () => {
      await copyInto(owner, target, id, options);
      return [null];
    });
    await owner.record({ type: "departed", id, to });
  });
}

/**
 * Writes the first record in a store that has been handed the environment. Until then it depends on the former store.
 * Returns false if there was nothing to do.
 */
async function settleIn(context: CommandContext): Promise<boolean> {
  const { journal, clock, config } = context.world;
  const end = await journal.read();
  if (!end || (await journal.entryAt(end.seq)).type !== "departed") return false;
  const reason = journalText(`Moved to ${urlOfStore(config.state)}.`);
  await context.locked(COMMAND, (owner) => addToHistory(owner, COMMAND, clock.date(), "ok", reason));
  return true;
}

export async function moveState(
  context: CommandContext,
  action: string,
  url: string,
  options: StateOptions,
): Promise<Conclusion & Pick<StateResult, "store"> & { seenIn: CommandContext }> {
  const { world } = context;
  if (action !== "move") throw invalid("usage", `"${action}" is not something that \`state\` does. It has only move.`);
  const to = world.resolveStore({ url, endpoint: options.endpoint, region: options.region });
  // The state is read so that a failure can say what is serving. A store that cannot be read is dealt with below.
  await context.read().catch(() => null);
  const target = await contextAt(context, to, options);
  const from = await world.mover.findSource(to);
  if (from) {
    const source = await contextAt(context, from, options);
    await settleIn(source)
      .then(() => handOver(source, target.world, options))
      .catch(async (error: unknown) => {
        // The same command in another process may have finished the move first.
        if (!hasCode(error, "store-moved") || (await world.mover.findSource(to))) throw error;
      });
  }
  const hasMoved = await settleIn(target);
  await target.read();
  await world.mover.assertKeysOpen(to);
  if (settingOf(world.config.state) !== settingOf(to))
    world.emit({
      type: "warning",
      message: `Set ${settingOf(to)} in the config, once each of its environments has moved.`,
    });
  return { outcome: hasMoved ? "ok" : "unchanged", store: urlOfStore(to), seenIn: target };
}
