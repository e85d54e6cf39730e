// What a command can see and touch, and the handle through which the rollout's code reads an environment.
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
import { BRIEF_LIMITS, graceFrom, type Limits, type Lookup } from "./loop/limits.js";
import type { Entry } from "./model/entries.js";
import type { State } from "./model/state.js";
import type { Holds } from "./traffic/hold/holds.js";

/** Everything outside that one command can see or touch. The simulation supplies its own. */
export interface World extends PlatformParts {
  config: EnvironmentConfig;
  actor: Actor;
  clock: Clock;
  /** When the command was called, on that clock. */
  startedAt: number;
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

/** All that is needed to look at an environment. A reader needs no lease, and changes nothing. */
export interface Reader {
  readonly world: World;
  readonly state: State;
  readonly signal: AbortSignal;
  readonly limits: Limits;
  /** The lookups that the cloud did not answer the last time. They get less time until it does. */
  readonly unanswered: Set<Lookup>;
  /** The machines that have just answered over SSH, by their ids. `epoch` is that of the traffic at the time. */
  readonly answered: Map<string, { ip: string; at: number; epoch: number }>;
  /** The looks that were begun ahead of the step that needs them, by their functions. */
  readonly begun: Map<object, { release: string; at: number; answer: Promise<unknown> }>;
  readonly holds: Holds;
  /** Caches of stacks' outputs and of unsealed values. They may contain secrets, so they live only in memory. */
  readonly outputs: Map<string, StackOutputs>;
  readonly unsealed: Map<string, unknown>;
}

export function newReader(known: Pick<Reader, "world" | "state" | "signal" | "limits" | "holds">): Reader {
  return {
    ...known,
    unanswered: new Set(),
    answered: new Map(),
    begun: new Map(),
    outputs: new Map(),
    unsealed: new Map(),
  };
}

/** A copy of the reader. Its `state` and its `limits` still follow the original's, since a record can change both. */
function changed<R extends Reader>(
  reader: R,
  changes: Partial<Pick<Reader, "signal" | "unanswered">>,
  adjust = (limits: Limits): Limits => limits,
): R {
  return {
    ...reader,
    ...changes,
    get state() {
      return reader.state;
    },
    get limits() {
      return adjust(reader.limits);
    },
  };
}

export function withSignal<R extends Reader>(reader: R, signal: AbortSignal): R {
  return changed(reader, { signal });
}

export function withLimits<R extends Reader>(reader: R, changes: Partial<Limits>): R {
  return changed(reader, {}, (limits) => ({ ...limits, ...changes }));
}

/** For a question that has to be asked even if the way back has used up its time, such as whether a move has landed. */
export function withGrace<R extends Reader>(reader: R): R {
  const now = reader.world.clock.now();
  return changed(reader, {}, (limits) => ({ ...limits, hurry: limits.hurry && graceFrom(limits.hurry, now) }));
}

/**
 * A reader for work in the background. Such work delays no step, so the deadline of the way back does not apply to it.
 */
export function aside(reader: Reader, signal = reader.signal): Reader {
  return changed(reader, { signal, unanswered: new Set() }, () => BRIEF_LIMITS);
}

/** Tells the user what a step is waiting for. */
export type Progress = (detail: string) => void;

/**
 * Pulumi's parallelism for a stack of several machines. It is not the config's count, since a rollback may rebuild more
 * machines than today's config has.
 */
export const ALL_AT_ONCE = 64;

export function upOperation({ world, signal }: Reader, timeoutMs?: number | null): Operation {
  return { timeoutMs: timeoutMs ?? world.config.upTimeoutMs, signal };
}

export function destroyOperation({ world, signal }: Reader, timeoutMs?: number | null): Operation {
  return { timeoutMs: timeoutMs ?? world.config.destroyTimeoutMs, signal };
}
