import type { Analyst } from "../contracts/analysis.js";
import type { Prober } from "../contracts/checks.js";
import type { Clock } from "../contracts/clock.js";
import type { EnvironmentConfig, StateConfig } from "../contracts/config.js";
import type { Engine, Operation, StackOutputs } from "../contracts/engine.js";
import type { EventListener } from "../contracts/events.js";
import type { HookRunner } from "../contracts/hooks.js";
import type { Journal } from "../contracts/journal.js";
import type { Lock, Mailbox } from "../contracts/lock.js";
import type { PlatformParts } from "../contracts/platform.js";
import type { Remote } from "../contracts/remote.js";
import type { Actor } from "../contracts/results.js";
import type { Archive, Keyring, Mover } from "../contracts/store.js";
import type { Holds } from "./holds.js";
import type { Entry } from "./model/entries.js";
import type { State } from "./model/state.js";
import { Patience } from "./patience.js";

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
  analyst: Analyst;
  hooks: HookRunner;
  remote: Remote;
  emit: EventListener;
  /** Makes sure that the store can be trusted with a write. */
  prepareStore(): Promise<void>;
  mover: Mover;
  /** The store that a person has named. Throws "invalid" if it names none. */
  resolveStore(named: { url: string; endpoint?: string | undefined; region?: string | undefined }): StateConfig;
  /** The same environment, with another store. */
  withStore(state: StateConfig): Promise<World>;
}

/** What it takes to look at an environment. A session is one, and a command that takes no lock makes its own. */
export interface Reader {
  readonly world: World;
  readonly state: State;
  readonly signal: AbortSignal;
  readonly patience: Patience;
  readonly holds: Holds;
  /** Stacks' outputs and what was unsealed, which may hold secrets and so live only in memory. */
  readonly outputs: Map<string, StackOutputs>;
  readonly unsealed: Map<string, unknown>;
}

/** The same reader, with another signal. */
export function withSignal(reader: Reader, signal: AbortSignal): Reader {
  const { world, patience, holds, outputs, unsealed } = reader;
  return {
    ...{ world, patience, holds, outputs, unsealed, signal },
    get state() {
      return reader.state;
    },
  };
}

/** For work beside the loop. It holds nothing up, so its lookups have no part in the way back's allowance. */
export function aside(reader: Reader, signal = reader.signal): Reader {
  const patience = Object.assign(new Patience(reader.world.clock), { isBrief: true });
  return Object.assign(withSignal(reader, signal), { patience });
}

/** For a stack of several machines. A rollback may rebuild more of them than today's config has. */
export const ALL_AT_ONCE = 64;

export function upOperation({ world, signal }: Reader, timeoutMs?: number | null): Operation {
  return { timeoutMs: timeoutMs ?? world.config.upTimeoutMs, signal };
}

export function destroyOperation({ world, signal }: Reader, timeoutMs?: number | null): Operation {
  return { timeoutMs: timeoutMs ?? world.config.destroyTimeoutMs, signal };
}
