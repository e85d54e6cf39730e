// Calls the user's own functions on a custom platform, with a time limit.
import pRetry from "p-retry";
import type { CustomCall } from "../../config/platforms/custom.js";
import { CutoverError, messageOf } from "../../contracts/errors.js";
import type { PlatformContext } from "../../contracts/platform.js";
import { TimeLimitError, withinTimeLimit } from "../../system/deadline.js";
import { formatDuration } from "../../system/durations.js";
import { mask } from "../../system/secrets.js";
import { checkAnswer, type Answer } from "./answers.js";

const LOOKUP_LIMIT_MS = 60_000;

/** `option` names the function in errors. */
export async function callUser<T>(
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

/** Calls a function that only reads, retries it if it throws, and checks the shape of its answer. */
export async function lookUp<T>(
  { app, environment }: PlatformContext,
  option: string,
  answer: Answer<T>,
  outer: AbortSignal | null,
  ask: (call: CustomCall) => unknown,
): Promise<T> {
  const value = await callUser(option, LOOKUP_LIMIT_MS, outer, (signal) =>
    pRetry(() => ask({ app, environment, signal }), { retries: 2, minTimeout: 250, signal }),
  );
  return checkAnswer(option, answer, value);
}
