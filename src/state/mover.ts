// Does the stores' part of `state move`: finds the store that has the environment, and prepares the new store to take
// it over.
import { isDeepStrictEqual } from "node:util";
import type { Clock } from "../contracts/clock.js";
import type { EnvironmentConfig, StateConfig } from "../contracts/config.js";
import { invalid, type CutoverError } from "../contracts/errors.js";
import type { Journal } from "../contracts/journal.js";
import type { Mover, Store } from "../contracts/store.js";
import { defaultStore, urlOfStore } from "../system/store-names.js";
import { assertCanCopy, copyContents, hasSameRecord, mirror, recordKeys, type Copy } from "./copy.js";
import { StoreIncomplete, StoreMoved } from "./elsewhere.js";
import { encodeHead, HEAD_KEY, readHead } from "./head.js";
import { assertKeysOpen, keysForMove } from "./keyring.js";
import { recordKey, seqOfKey } from "./record.js";

export interface MoverSettings {
  config: Pick<EnvironmentConfig, "state" | "pulumi" | "directory">;
  clock: Clock;
  open: (state: StateConfig) => Promise<Store>;
  journalIn: (store: Store) => Pick<Journal<unknown, unknown>, "read">;
}

type StoreStatus = "empty" | "in use" | StoreMoved | StoreIncomplete;

function isSamePlace(one: StateConfig, other: StateConfig): boolean {
  const placeOf = (state: StateConfig): unknown[] => [urlOfStore(state), state.kind === "s3" && state.endpoint];
  return isDeepStrictEqual(placeOf(one), placeOf(other));
}

function nothingToMove({ location }: Store): CutoverError {
  return invalid(
    "nothing-to-move",
    `${location} holds no journal, so there is nothing to move.`,
    "Run this on the machine that has the environment's store, with `state` naming that store. An environment that was never deployed needs only the new `state`.",
  );
}

export class StoreMover implements Mover {
  constructor(private readonly settings: MoverSettings) {}

  async findSource(to: StateConfig): Promise<StateConfig | null> {
    const { config, open } = this.settings;
    if (isSamePlace(config.state, to)) return this.findOrigin(to);
    const [own, target] = await Promise.all([open(config.state), open(to)]);
    const status = await this.statusOf(own);
    // The config may already name the target, with its endpoint spelled differently or left to an environment variable.
    if (status === "empty" && urlOfStore(config.state) === urlOfStore(to)) return this.findOrigin(to);
    if (status === "empty") throw nothingToMove(own);
    if (status === "in use") return config.state;
    const id = status instanceof StoreMoved ? status.departure.id : status.arrival.id;
    const isAwaited = (await readHead(target)).head?.arriving?.id === id;
    if (status instanceof StoreIncomplete && isAwaited) return status.arrival.from;
    if (status instanceof StoreIncomplete) throw status;
    if (isAwaited || (await hasSameRecord(own, target, recordKey(status.departure.seq)))) return null;
    throw status;
  }

  async check(from: StateConfig, to: StateConfig): Promise<void> {
    const [source, target] = await this.openBoth(from, to);
    const status = await this.statusOf(source);
    if (status !== "in use") throw status === "empty" ? nothingToMove(source) : status;
    await assertCanCopy(source, target);
    await keysForMove(source, { ...this.settings.config, state: from }, to);
  }

  async assertKeysOpen(state: StateConfig): Promise<void> {
    const { config, open } = this.settings;
    await assertKeysOpen(await open(state), { ...config, state });
  }

  async isSameStore(from: StateConfig, to: StateConfig): Promise<boolean> {
    const [source, target] = await this.openBoth(from, to);
    const fence = (await recordKeys(source)).at(-1);
    return fence !== undefined && hasSameRecord(source, target, fence);
  }

  async copy(
    from: StateConfig,
    to: StateConfig,
    id: string,
    assertOwner: () => void,
  ): Promise<{ wasKeyFileReplaced: boolean }> {
    const { config, clock } = this.settings;
    const [source, target] = await this.openBoth(from, to);
    const copy: Copy = { source, target, clock, assertOwner };
    await assertCanCopy(source, target);
    const { objects, wasKeyFileReplaced } = await keysForMove(source, { ...config, state: from }, to);
    const records = await recordKeys(source);
    const seq = (seqOfKey(records.at(-1) ?? "") ?? 0) + 1;
    // The head is written first, to mark the store as incomplete. Otherwise half a copy would look like a usable store.
    await mirror(copy, HEAD_KEY, encodeHead({ seq, arriving: { id, from } }));
    await copyContents(copy, records);
    for (const [key, body] of Object.entries(objects)) await mirror(copy, key, body);
    return { wasKeyFileReplaced };
  }

  /**
   * Finds the store to move from when the config already names the target. The target's head may name it. Otherwise the
   * default directory is tried.
   */
  private async findOrigin(to: StateConfig): Promise<StateConfig | null> {
    const from = defaultStore(this.settings.config.directory);
    const [byDefault, target] = await this.openBoth(from, to);
    const status = await this.statusOf(target);
    if (status instanceof StoreIncomplete) return status.arrival.from;
    if (status instanceof StoreMoved) return status.to;
    // The head names no source if the move was killed before its first write, or if the store was copied by hand.
    const last = (await recordKeys(target)).at(-1);
    const isItsBeginning = last === undefined || (await hasSameRecord(byDefault, target, last));
    if (isItsBeginning && !isSamePlace(from, to) && (await this.statusOf(byDefault)) === "in use") return from;
    if (status === "empty") throw nothingToMove(target);
    return null;
  }

  private async statusOf(store: Store): Promise<StoreStatus> {
    try {
      return (await this.settings.journalIn(store).read()) ? "in use" : "empty";
    } catch (error) {
      if (error instanceof StoreMoved || error instanceof StoreIncomplete) return error;
      throw error;
    }
  }

  private openBoth(from: StateConfig, to: StateConfig): Promise<[Store, Store]> {
    return Promise.all([this.settings.open(from), this.settings.open(to)]);
  }
}
