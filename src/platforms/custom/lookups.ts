// The user's optional functions, each with a time limit, retries and a check of its answer.
import pRetry from "p-retry";
import { CutoverError, messageOf } from "../../contracts/errors.js";
import type { Platform, PlatformContext, TaggedMachine } from "../../contracts/platform.js";
import { systemClock } from "../../system/clock.js";
import { formatDuration } from "../../system/durations.js";
import { mask } from "../../system/secrets.js";
import { TimeLimitError, withinTimeLimit } from "../../system/deadline.js";
import { checkAnswer, HOLDER, LOGS, STATUS, TAGGED, type Answer } from "./answers.js";
import type { ParsedCustomOptions } from "./options.js";
import type { CustomCall } from "./types.js";

const READ_LIMIT_MS = 60_000;
const REMOVE_LIMIT_MS = 5 * 60_000;
const POLL_MS = 500;

type Lookups = Pick<Platform, "holder" | "locate" | "logs" | "findMachines" | "removeMachine">;

async function callUser<T>(
  option: string,
  limitMs: number,
  outer: AbortSignal | null,
  work: (signal: AbortSignal) => Promise<T>,
): Promise<T> {
  try {
    return await withinTimeLimit(limitMs, outer, work);
  } catch (error) {
    outer?.throwIfAborted();
    if (error instanceof CutoverError) throw error;
    const what =
      error instanceof TimeLimitError
        ? `did not finish within ${formatDuration(limitMs)}.`
        : `threw: ${messageOf(error)}`;
    throw new CutoverError("custom-failed", mask(`platform.${option} ${what}`), {
      hint: "Check that function and the credentials that it uses, and run the command again.",
      // Nothing tells a passing fault of the user's cloud from a lasting one, and only the first is safe to assume.
      transient: true,
      cause: error,
    });
  }
}

export function lookups(options: ParsedCustomOptions, { app, environment }: PlatformContext): Lookups {
  const { holder, locate, logs, findMachines, removeMachine } = options;

  async function read<T>(
    option: string,
    answer: Answer<T>,
    outer: AbortSignal | null,
    ask: (call: CustomCall) => unknown,
  ): Promise<T> {
    const value = await callUser(option, READ_LIMIT_MS, outer, (signal) =>
      pRetry(() => ask({ app, environment, signal }), { retries: 2, minTimeout: 250, signal }),
    );
    return checkAnswer(option, answer, value);
  }

  const find = findMachines && ((signal: AbortSignal) => read("findMachines", TAGGED, signal, findMachines));

  async function remove(machine: TaggedMachine, signal: AbortSignal): Promise<void> {
    const look = async (): Promise<TaggedMachine | undefined> =>
      (await find?.(signal))?.find(({ id }) => id === machine.id);
    const found = await look();
    if (!found) return;
    if (found.environmentId !== machine.environmentId || found.release !== machine.release) {
      throw new CutoverError(
        "not-ours",
        `The machine ${machine.id} was not removed, because its tags name another release or environment.`,
      );
    }
    await removeMachine?.({ app, environment, machine: found, signal });
    while (await look()) await systemClock.sleep(POLL_MS, signal);
  }

  return {
    holder: holder && ((address, signal) => read("holder", HOLDER, signal, (call) => holder({ ...call, address }))),
    locate: locate && ((id, _address, signal) => read("locate", STATUS, signal, (call) => locate({ ...call, id }))),
    logs: logs && (async (id) => mask(await read("logs", LOGS, null, (call) => logs({ ...call, id })))),
    findMachines: find,
    removeMachine:
      removeMachine &&
      ((machine, outer) => callUser("removeMachine", REMOVE_LIMIT_MS, outer, (signal) => remove(machine, signal))),
  };
}
