import type { Hook, HookContext, HookFunction } from "../contracts/config.js";
import { CutoverError, messageOf } from "../contracts/errors.js";
import type { HookRunner } from "../contracts/hooks.js";
import { TimeLimitError, withinTimeLimit } from "../system/deadline.js";
import { maskedLines } from "../system/masked-stream.js";
import { excerpt, printable } from "../system/printable.js";
import { mask } from "../system/secrets.js";
import { runCommand } from "./command.js";
import { endHookProcesses } from "./processes.js";
import { hookVariables } from "./variables.js";

const KEPT_LINES = 50;
const KEPT_CHARACTERS = 8000;
const LONGEST_REASON = 500;

function linesOf(text: string): string[] {
  return mask(text)
    .replace(/\r?\n$/, "")
    .split(/\r?\n/);
}

function tail(lines: string[]): string {
  return lines.slice(-KEPT_LINES).join("\n").slice(-KEPT_CHARACTERS);
}

async function runFunction(
  run: HookFunction,
  context: HookContext,
  timeoutMs: number,
  onLine: (line: string) => void,
): Promise<unknown> {
  let isOver = false;
  const lines = maskedLines(onLine);
  const log = (given: unknown): void => {
    const text = String(given);
    if (!isOver) lines.write(text.endsWith("\n") ? text : `${text}\n`);
  };
  try {
    return await withinTimeLimit(timeoutMs, context.signal, (limit) =>
      // The signal outlives the hook, so that work which it leaves running also hears when the run stops.
      run({ ...context, signal: AbortSignal.any([limit, context.signal]), log }),
    );
  } finally {
    isOver = true;
  }
}

function hookFailed({ hook }: HookContext, run: Hook["run"], error: unknown, output: string): CutoverError {
  const reason = excerpt(messageOf(error), LONGEST_REASON).replace(/\.$/, "");
  const hint =
    error instanceof TimeLimitError
      ? `If it needs longer, write hooks.${hook} as { run, timeout }.`
      : `Fix hooks.${hook} or what it runs, then run the command again.`;
  return new CutoverError("hook-failed", `The ${hook} hook failed: ${reason}.`, {
    hint,
    diagnostics: output || undefined,
    // A function's reason is whatever it threw, whereas a command's is in cutover's own words.
    quotes: Array.isArray(run) || reason === "" ? [] : [reason],
  });
}

/** Commands run in `directory`. */
export function createHookRunner(directory: string): HookRunner {
  return {
    async run({ run, timeoutMs }, context, onOutput) {
      const kept: string[] = [];
      const onLine = (raw: string): void => {
        const line = printable(raw);
        if (kept.push(line) > KEPT_LINES) kept.shift();
        onOutput(line);
      };
      await endHookProcesses(context.key);
      context.signal.throwIfAborted();
      try {
        if (Array.isArray(run)) {
          const { key, signal } = context;
          await runCommand(run, { key, variables: hookVariables(context), signal, directory, timeoutMs, onLine });
          return tail(kept);
        }
        const returned = await runFunction(run, context, timeoutMs, onLine);
        return tail(typeof returned === "string" ? linesOf(returned).map(printable) : kept);
      } catch (error) {
        context.signal.throwIfAborted();
        throw hookFailed(context, run, error, tail(kept));
      }
    },
  };
}
