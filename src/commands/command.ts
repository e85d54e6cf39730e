// What all commands share: waiting for the lease and the store, the freeze, and the history.
import type { CommandOptions } from "../contracts/environment.js";
import { CutoverError, invalid, toCutoverError } from "../contracts/errors.js";
import type { AcquireOptions } from "../contracts/lock.js";
import type { LockOwner, Outcome } from "../contracts/results.js";
import { Invocation, type Conclusion, type Owner, type World } from "../rollout/index.js";
import { PREPARE } from "../rollout/model/spare.js";
import type { State } from "../rollout/model/state.js";
import { journalText } from "../rollout/model/text.js";
import { persistently } from "../system/deadline.js";
import { parseDuration } from "../system/durations.js";

/** What a command works with, from its start to its result. */
export class CommandContext extends Invocation {
  constructor(
    world: World,
    signal: AbortSignal,
    private readonly options: CommandOptions,
  ) {
    super(world, signal);
  }

  /** Retries `body` while the store is failing, until the command has the lease. It is for commands that go back. */
  outlastingStore<T>(body: () => Promise<T>): Promise<T> {
    const { clock, config, emit } = this.world;
    let hasSaid = false;
    return persistently(clock, config.switchDeadlineMs, this.signal, body, ({ code, transient, message }) => {
      if (this.hasLeased || !transient || !code.startsWith("store-")) return false;
      if (!hasSaid) emit({ type: "info", message: `Waiting for the store. ${message}` });
      return (hasSaid = true);
    });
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
        // A process that is making a spare gives way to whoever waits, so waiting for it needs no --lock-wait.
        if (other.command === PREPARE) return true;
        return (await whileHeld?.(other)) ?? false;
      },
    };
    return this.withLease(options, body);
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
