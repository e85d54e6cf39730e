import type { Prober } from "../contracts/checks.js";
import type { Clock } from "../contracts/clock.js";
import type { EnvironmentConfig } from "../contracts/config.js";
import type { Engine } from "../contracts/engine.js";
import type { EventListener } from "../contracts/events.js";
import type { HookRunner } from "../contracts/hooks.js";
import type { Journal } from "../contracts/journal.js";
import type { Lock, Mailbox } from "../contracts/lock.js";
import type { PlatformParts } from "../contracts/platform.js";
import type { Actor } from "../contracts/results.js";
import type { Archive, Keyring } from "../contracts/store.js";
import type { Entry } from "./model/entries.js";
import type { State } from "./model/state.js";

/** Everything outside that one command can see or touch. The simulation supplies its own. */
export interface World extends PlatformParts {
  config: EnvironmentConfig;
  actor: Actor;
  clock: Clock;
  journal: Journal<Entry, State>;
  lock: Lock;
  mailbox: Mailbox;
  archive: Archive;
  keyring: Keyring;
  engine: Engine;
  prober: Prober;
  hooks: HookRunner;
  emit: EventListener;
  /** Makes sure that the store can be trusted with a write. */
  prepareStore(): Promise<void>;
}
