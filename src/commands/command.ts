// What all commands share: their signal, the state, the lease and the history.
import type { CommandOptions } from "../contracts/environment.js";
import { CutoverError, invalid, toCutoverError } from "../contracts/errors.js";
import type { AcquireOptions } from "../contracts/lock.js";
import type { LockOwner, Outcome } from "../contracts/results.js";
import { Holds, newReader, withLease, type Conclusion, type Owner, type Reader, type World } from "../rollout/index.js";
import { ownsAnything } from "../rollout/model/queries.js";
import type { Settings, State } from "../rollout/model/state.js";
import { assertNoForeignMachines } from "../rollout/model/strays.js";
import { journalText } from "../rollout/model/text.js";
import { persistently } from "../system/deadline.js";
import { parseDuration } from "../system/durations.js";
import { mask } from "../system/secrets.js";

/** What a command works with, from its start to its result. */
export class CommandContext {
  /** Set once the command has the lease. Its state is then newer than `snapshot`, which was read without the lease. */
  private owner: Owner | null = null;
  private snapshot: State | null = null;
  /** The command has seen that the address is not where the journal says. */
  hasDrifted = false;
  /** The state at the time when the command got the lease. */
  stateAtLock: State | null = null;
  readonly holds: Holds;

  constructor(
    readonly world: World,
    readonly signal: AbortSignal,
    private readonly options: CommandOptions,
  ) {
    this.holds = new Holds(world.clock);
  }

  get state(): State | null {
    return this.owner?.standing ?? this.snapshot;
  }

  /** `isBrief` cuts lookups short, for a command that can do without their answers. */
  reader(state: State, { isBrief = false } = {}): Reader {
    const { world, signal, holds } = this;
    return newReader({ world, state, signal, holds, limits: { isBrief, hurry: null } });
  }

  /** Puts back the quotes that were left out of a text in the journal, if this command still has them. */
  inFull(text: string): string {
    return this.owner?.inFull(text) ?? text;
  }

  /** Retries `body` while the store is failing, until the command has the lease. It is for commands that go back. */
  outlastingStore<T>(body: () => Promise<T>): Promise<T> {
    const { clock, config, emit } = this.world;
    let hasSaid = false;
    return persistently(clock, config.switchDeadlineMs, this.signal, body, ({ code, transient, message }) => {
      if (this.owner || !transient || !code.startsWith("store-")) return false;
      if (!hasSaid) emit({ type: "info", message: `Waiting for the store. ${message}` });
      return (hasSaid = true);
    });
  }

  /** Reads the state without the lock. Null for an environment that has never been written to. */
  async read(): Promise<State | null> {
    this.owner = null;
    this.snapshot = (await this.world.journal.read())?.state ?? null;
    return this.snapshot;
  }

  /** Like `read`, but throws if the config's platform or backend has changed. Use it before talking to the platform. */
  async readCompatible(): Promise<State | null> {
    const state = await this.read();
    if (state) assertSameSettings(this.world, state);
    return state;
  }

  /**
   * Like `readCompatible`, but if the journal is missing or empty, throws if the cloud has the environment's machines.
   */
  async readExisting(): Promise<State | null> {
    const state = await this.readCompatible();
    if (!state || !ownsAnything(state))
      assertNoForeignMachines((await this.world.compute.findMachines?.(this.signal)) ?? [], state);
    return state;
  }

  /**
   * Whether a run has begun or moved traffic since that state was read. A command that holds no lock asks this before
   * it reports drift or an outage, which may only be that run's work.
   */
  async hasRunAdvanced(since: State): Promise<boolean> {
    const progress = (state: State | null): string =>
      JSON.stringify([state?.runCount, state?.traffic.epoch, state?.traffic.sends]);
    return progress(await this.read()) !== progress(since);
  }

  /** Runs `body` under the lease. `command` is shown to anyone who finds the environment locked. */
  locked<T>(
    command: string,
    body: (owner: Owner) => Promise<T>,
    { whileHeld, urgent }: Pick<AcquireOptions, "whileHeld" | "urgent"> = {},
  ): Promise<T> {
    const { world, signal } = this;
    let hasSaid = false;
    const sayOnce = (whose: string, { user, host, command: theirs }: LockOwner): void => {
      if (!hasSaid)
        world.emit({ type: "info", message: `The lock is ${whose} ${user}@${host}, for \`${theirs}\`. Watching it.` });
      hasSaid = true;
    };
    const options: AcquireOptions = {
      ...{ command, signal, urgent, waitMs: lockWaitMs(this.options) },
      whileQueued: (first) => sayOnce("promised to", first),
      async whileHeld(other) {
        sayOnce("held by", other);
        return (await whileHeld?.(other)) ?? false;
      },
    };
    return withLease(world, this.holds, options, (owner) => {
      [this.owner, this.stateAtLock] = [owner, owner.state];
      assertSameSettings(world, owner.state);
      return body(owner);
    });
  }
}

export function lockWaitMs({ lockWait }: CommandOptions): number {
  const ms = lockWait === undefined ? 0 : typeof lockWait === "string" ? parseDuration(lockWait) : null;
  if (ms === null)
    throw invalid(
      "invalid-duration",
      `--lock-wait must be a duration with a unit, such as "10m", not ${JSON.stringify(lockWait)}.`,
    );
  return ms;
}

export function settingsOf({ identity, config }: World): Settings {
  const { backend, org } = config.pulumi;
  // A URL's query and user part are left out. They may hold credentials, and do not say where the state is.
  const place =
    backend
      ?.replace(/\?.*/s, "")
      .replace(/\/\/[^/]*@/, "//")
      .replace(/\/+$/, "") ?? "the store";
  return { platform: identity, backend: mask(org && backend ? `${place} (${org})` : place) };
}

function assertSameSettings(world: World, state: State): void {
  if (!state.settings || !ownsAnything(state)) return;
  const [before, now] = [state.settings, settingsOf(world)];
  const show = (value: string | undefined): string => (value === undefined ? "unset" : `"${value}"`);
  const changes = Object.keys({ ...before.platform, ...now.platform })
    .filter((key) => before.platform[key] !== now.platform[key])
    .map((key) => `the platform's ${key} was ${show(before.platform[key])} and is now ${show(now.platform[key])}`);
  if (before.backend !== now.backend) changes.push(`Pulumi's backend was ${before.backend} and is now ${now.backend}`);
  if (changes.length === 0) return;
  throw invalid(
    "settings-changed",
    `The environment "${world.config.environment}" cannot change in place: ${changes.join(", and ")}.`,
    "Put the old settings back. To migrate, add a second environment with the new ones, deploy to it, point DNS at it, and then `cutover destroy` the old one.",
  );
}

export function assertNotFrozen({ freeze }: Pick<State, "freeze">): void {
  if (!freeze) return;
  const message = `The environment was frozen by ${freeze.by.user}@${freeze.by.host} at ${freeze.since}: ${freeze.reason}`;
  throw new CutoverError("frozen", message, {
    outcome: "locked",
    hint: "Run `cutover lock release` to lift the freeze.",
  });
}

export function conclusionOf(error: unknown): Conclusion {
  const failure = toCutoverError(error);
  return { outcome: failure.outcome, error: failure.report() };
}

/** Adds a command that is not a run, such as `prune`, to the history. */
export async function addToHistory(
  owner: Owner,
  command: string,
  startedAt: Date,
  outcome: Outcome,
  reason: string | null,
): Promise<void> {
  const { actor, clock } = owner.world;
  const times = { startedAt: startedAt.toISOString(), finishedAt: clock.date().toISOString() };
  const report = {
    id: `${command.split(" ")[0] ?? ""}-${clock.randomId(6)}`,
    command,
    version: null,
    release: null,
    by: actor,
    ...times,
    outcome,
  };
  await owner.record({
    type: "noted",
    report: { ...report, reason: reason && journalText(reason), steps: [] },
    previous: owner.state.lastReport,
  });
}
