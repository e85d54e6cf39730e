// A check that is a command.
import type { CheckTarget, CommandCheck } from "../contracts/config.js";
import { messageOf } from "../contracts/errors.js";
import type { CheckResult } from "../contracts/results.js";
import { runCommand } from "../hooks/command.js";
import { endHookProcesses } from "../hooks/processes.js";
import { systemClock } from "../system/clock.js";
import { TimeLimitError } from "../system/deadline.js";

/** Every variable is always set, and is empty where there is no value. */
function variablesOf({ url, ip, port, protocol, host, version, via }: CheckTarget): Record<string, string> {
  return {
    CUTOVER_URL: url,
    CUTOVER_IP: ip,
    CUTOVER_PORT: String(port),
    CUTOVER_PROTOCOL: protocol,
    CUTOVER_HOST: host ?? "",
    CUTOVER_VERSION: version ?? "",
    CUTOVER_VIA: via,
  };
}

/**
 * Returns null if the command passes, and otherwise the reason with its last line of output. Processes that it leaves
 * running are ended, because it runs again and again and they would pile up.
 */
export async function commandFlaw(
  { command, directory, variables: own, timeoutMs }: CommandCheck,
  target: CheckTarget,
  signal: AbortSignal,
): Promise<Pick<CheckResult, "reason" | "timedOut">> {
  const key = `check-${systemClock.randomId(12)}`;
  const variables = { ...own, ...variablesOf(target) };
  let lastLine = "";
  const onLine = (line: string): void => void (lastLine = line.trim() || lastLine);
  try {
    await runCommand(command, { key, variables, signal, directory, timeoutMs, onLine });
    return { reason: null };
  } catch (error) {
    const reason = [messageOf(error), lastLine].filter(Boolean).join(": ");
    return { reason, ...(error instanceof TimeLimitError && { timedOut: true }) };
  } finally {
    await endHookProcesses(key);
  }
}
