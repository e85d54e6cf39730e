// Looking at a release's machines from the inside, so that one which will never serve is not waited for.
import { CutoverError, messageOf } from "../contracts/errors.js";
import type { Condition } from "../contracts/remote.js";
import { isDoneWithin } from "../system/deadline.js";
import { label } from "./model/queries.js";
import type { Release } from "./model/state.js";
import { BRIEF_MS } from "./patience.js";
import { learnSecrets, reach } from "./reach.js";
import type { StepContext } from "./session.js";
import { aside, withSignal, type Reader } from "./world.js";

const PAUSE_MS = 2000;
const LOOK_MS = 20_000;

export function faultError(release: Release, fault: NonNullable<Condition["fault"]>): CutoverError {
  const options = { outcome: "rejected", hint: fault.hint, diagnostics: fault.lastLines } as const;
  return new CutoverError(fault.code, `${label(release)} failed: ${fault.message}.`, options);
}

/** Throws for a fault, and returns what a machine is busy with. One that does not answer has no verdict. */
async function look(reader: Reader, release: Release): Promise<string | null> {
  const conditions = await Promise.all(
    release.machines.map((machine) =>
      learnSecrets(reader, release)
        .then(() =>
          reach(reader, release, machine, { limitMs: LOOK_MS, retryMs: 0 }, (host, signal) =>
            reader.world.remote.inspect(host, signal),
          ),
        )
        .catch(() => null),
    ),
  );
  const fault = conditions.find((condition) => condition?.fault)?.fault;
  if (fault) throw faultError(release, fault);
  return conditions.find((condition) => condition?.doing)?.doing ?? null;
}

/** One look, which is not waited for if it is slow. */
async function lookOnce(reader: Reader, release: Release): Promise<void> {
  const ended = new AbortController();
  const looking = look(aside(reader, AbortSignal.any([reader.signal, ended.signal])), release);
  await isDoneWithin(reader.world.clock, BRIEF_MS, looking, reader.signal).finally(() =>
    ended.abort("it is not needed"),
  );
}

/** For a release that serves, and is not given up for a worker that fails. */
export async function warnOfFault(reader: Reader, release: Release): Promise<void> {
  await lookOnce(reader, release).catch((error: unknown) => {
    reader.signal.throwIfAborted();
    reader.world.emit({ type: "warning", message: `${messageOf(error)} \`cutover logs\` shows its output.` });
  });
}

/**
 * Runs `body`, and cuts it short with the first fault that the machines show. They are looked at once more when it has
 * succeeded, except in a rollback, which waits for no SSH.
 */
export async function whileInspecting<T>(
  context: StepContext,
  release: Release,
  body: (context: StepContext, doing: () => string | null) => Promise<T>,
): Promise<T> {
  const { session, world, state, signal } = context;
  if (!release.ssh) return body(context, () => null);
  const ended = new AbortController();
  const within = AbortSignal.any([signal, ended.signal]);
  let doing: string | null = null;
  const inspect = async (): Promise<never> => {
    for (const reader = aside(context, within); ;) {
      await world.clock.sleep(doing === null ? PAUSE_MS / 2 : PAUSE_MS, within);
      doing = await look(reader, release);
    }
  };
  const working = body(Object.assign(withSignal(context, within), { session }), () => doing);
  const result = await Promise.race([working, inspect()]).finally(() => {
    ended.abort("the step has ended");
    return working.catch(() => undefined);
  });
  if (state.run?.command !== "rollback") await lookOnce(context, release);
  return result;
}
