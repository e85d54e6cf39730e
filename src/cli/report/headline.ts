import { EXIT_CODES, type Outcome } from "../../contracts/results.js";
import type { CommandResult, Invocation } from "../invocation.js";
import type { Tone } from "./report.js";

export function toneOf(outcome: Outcome): Tone {
  if (outcome === "busy" || outcome === "interrupted") return "notice";
  return EXIT_CODES[outcome] === 0 ? "good" : "bad";
}

function rollbackPlan({ version, method, inputs }: NonNullable<CommandResult["rollback"]>): string {
  const target = version ?? "the earlier release";
  const source = inputs ? { own: " from the inputs that it ran on,", current: " from today's config," }[inputs] : "";
  return {
    standby: `a rollback would switch to ${target}, which is on standby`,
    rebuild: `a rollback would rebuild ${target}${source} and run the full checks`,
    abort: `a rollback would abort the unfinished run, and so go back to ${target}`,
    none: "a rollback would change nothing",
  }[method];
}

/** For the outcomes that many commands share. */
function quietSuccess(result: CommandResult, { command, args, flags }: Invocation): string {
  const live = result.live?.version ?? result.live?.id;
  const nothing = live === undefined ? "nothing to do" : `nothing to do, ${live} is live`;
  switch (command) {
    case "init":
      return result.files?.some(({ written }) => written) ? "ready" : "everything is there already";
    case "plan":
      return `plan for ${args[0] ?? ""}; nothing was changed`;
    case "status":
      return live === undefined ? "nothing is live" : `${live} is live`;
    case "history":
      return result.runs?.length ? "runs, newest first" : "no runs yet";
    case "lock":
      return result.lock
        ? result.lock.kind === "freeze"
          ? "deploys are frozen"
          : "a run holds the lock"
        : "not locked";
    case "prune":
      if (result.pruned?.length) return flags.dryRun ? "dry run; nothing was removed" : "pruned";
      return result.leftovers.length > 0 ? "nothing can be removed yet" : "nothing to prune";
    case "adopt":
      return live === undefined || result.outcome === "unchanged" ? nothing : `${live} is accepted as live`;
    case "pulumi":
      return "Pulumi has finished";
    default:
      return nothing;
  }
}

function verdict(result: CommandResult, invocation: Invocation): string {
  const { command, args, flags } = invocation;
  const live = result.live?.version ?? "the earlier release";
  const asked = (command === "deploy" || command === "promote" ? args[0] : undefined) ?? "the release";
  if (flags.dryRun && result.rollback && !result.error) return rollbackPlan(result.rollback);
  switch (result.outcome) {
    case "ok":
    case "unchanged":
      return quietSuccess(result, invocation);
    case "deployed":
      return `deployed ${live}`;
    case "staged":
      return `${result.staged?.version ?? asked} passed its checks and is staged`;
    case "restored":
      return `restored ${live}`;
    case "busy":
      return "busy with another run, so nothing was probed";
    case "rejected":
      return `${asked} was rejected; traffic never moved`;
    case "rolled-back":
      return `${asked} was rolled back`;
    case "attention":
      return "needs attention";
    case "error":
    case "invalid":
      return `${command ?? "the command"} ${result.outcome === "error" ? "failed" : "was refused"}`;
    default:
      return result.outcome;
  }
}

export function headlineOf(result: CommandResult, invocation: Invocation): string {
  return `${[result.app ?? "cutover", result.environment].filter(Boolean).join("/")}: ${verdict(result, invocation)}`;
}
