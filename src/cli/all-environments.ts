// `status --all` and `canary --all`: one command on every environment, and one result.
import { invalid, messageOf, toCutoverError } from "../contracts/errors.js";
import type { CutoverEvent, EventListener } from "../contracts/events.js";
import { EXIT_CODES, type CanaryResult } from "../contracts/results.js";
import { writeMetrics } from "../environment/metrics.js";
import { listEnvironments, openEnvironment } from "../environment/open.js";
import type { Flags } from "./program.js";
import { blankResult, type CommandResult } from "./result.js";

type Command = "status" | "canary";

interface Host {
  signal: AbortSignal;
  onEvent: EventListener;
  configLoaded: () => void;
}

function within(name: string, event: CutoverEvent): CutoverEvent {
  if ("title" in event) return { ...event, title: `${name}: ${event.title}` };
  return "message" in event ? { ...event, message: `${name}: ${event.message}` } : event;
}

function combine(command: Command, environments: CommandResult[]): CommandResult {
  const worst = environments.reduce((one, other) =>
    EXIT_CODES[other.outcome] > EXIT_CODES[one.outcome] ? other : one,
  );
  const { outcome, error } = worst;
  return {
    ...blankResult(command),
    // A busy environment was not checked, so the whole cannot be called healthy.
    outcome: outcome === "healthy" && environments.some((one) => one.outcome === "busy") ? "busy" : outcome,
    app: environments.find(({ app }) => app !== null)?.app ?? null,
    warnings: environments.flatMap(({ environment, warnings }) =>
      warnings.map((text) => `${environment ?? ""}: ${text}`),
    ),
    error: error && { ...error, message: `${worst.environment ?? ""}: ${error.message}` },
    environments,
  };
}

/** The environments run side by side, so that one that hangs does not delay another's alarm or rollback. */
export async function runOnAll(command: Command, flags: Flags, host: Host): Promise<CommandResult> {
  const { config, env, metricsFile, rollback, viaDns, lockWait } = flags;
  if (env !== undefined) throw invalid("usage", "--all and --env do not go together.", "Leave one out.");
  const commands: (() => Promise<CommandResult>)[] = [];
  for (const name of await listEnvironments({ config })) {
    const onEvent: EventListener = (event) => host.onEvent(within(name, event));
    try {
      const environment = await openEnvironment({ config, environment: name, onEvent });
      commands.push(() => environment[command]({ rollback, viaDns, lockWait, signal: host.signal }));
    } catch (thrown) {
      const error = toCutoverError(thrown);
      const result = { ...blankResult(command), environment: name, outcome: error.outcome, error: error.report() };
      commands.push(() => Promise.resolve(result));
    }
  }
  host.configLoaded();
  const results = await Promise.all(commands.map((run) => run()));
  const combined = combine(command, results);
  if (metricsFile !== undefined)
    await writeMetrics(metricsFile, ...(results as CanaryResult[])).catch((error: unknown) =>
      combined.warnings.push(messageOf(error)),
    );
  return combined;
}
