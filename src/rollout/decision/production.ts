// How production stands when a command ends, which may overrule its run's own outcome.
import type { CutoverError } from "../../contracts/errors.js";
import type { Aftermath, ErrorReport } from "../../contracts/results.js";
import { withoutQuotes } from "../diagnostics.js";
import { migrationOf } from "../model/migration.js";
import { hasTraffic, nameOf, wasAborted, withRole } from "../model/queries.js";
import { hasService, idleWorkers, WORKERS_DOWN } from "../model/service.js";
import type { Run, State } from "../model/state.js";
import { alignWorkers } from "./service.js";
import type { Conclusion, Next } from "./step.js";
import { runInHand, type View } from "./view.js";

export const NOT_SERVING = "not-serving";

const SUCCESSES = ["deployed", "restored", "unchanged"];

/** No command is left to report it where the run only makes way for another. */
function hasOwnResult({ goal }: View, run: Run | null): boolean {
  return goal !== "settle" && run?.stop?.command !== "rollback" && run?.command !== "destroy";
}

/** A success that an earlier process saw is checked by the command that resumes it, and a refusal has touched nothing. */
function isProbed({ goal, seen }: View, run: Run | null, live: string): boolean {
  if (!run) return goal === "tidy";
  if (SUCCESSES.includes(run.outcome ?? "")) return seen.epoch.confirmed.has(live);
  return run.command === "rollback" || run.green !== null || wasAborted(run);
}

export function lookAtProduction(view: View, run: Run | null): Next {
  const { state, seen } = view;
  const live = withRole(state, "live");
  if (!live || !hasTraffic(state, live.id) || seen.run.productionTrouble !== undefined) return null;
  if (state.run !== run || run?.outcome === "attention" || !hasOwnResult(view, run)) return null;
  const step = { kind: "look-at-production", release: live, isProbed: isProbed(view, run, live.id) } as const;
  return step.isProbed || (hasService(live) && live.service.workers === "running") ? step : null;
}

/** A pause ends its command too, with the run still open. */
export function withWorkersAtPause(view: View, step: Next): Next {
  if (step?.kind !== "pause") return step;
  const idle = idleWorkers(view.state);
  const conclusion = idle
    ? ({ ...step.conclusion, outcome: "attention", error: idle.report() } as const)
    : step.conclusion;
  return alignWorkers(view) ?? { ...step, conclusion };
}

const MIGRATIONS = {
  ran: "Its migration has run, and is not undone.",
  unfinished: "Its migration was not seen to succeed, and may be half applied.",
};

/** What a rollback that could not rebuild its target can be followed with. */
function wayOutOfRollback(state: State, { target, failure, options }: Run): string | null {
  if (!target || !failure) return null;
  const versions = [target.version, withRole(state, "live")?.version];
  // A version that the live release has too, such as "latest", would name that one.
  const again = `cutover rollback ${versions[0] === versions[1] ? target.id : nameOf(target)}`;
  const earlier = state.past.findLast(
    ({ version, avoid }) => version !== null && !avoid && !versions.includes(version),
  );
  const others = `${earlier ? `go back further with \`cutover rollback ${nameOf(earlier)}\`, or ` : ""}deploy a fix with \`cutover deploy <version>\``;
  if (failure.code === "image-not-found")
    return options.currentConfig
      ? `Push that image again, and run \`${again} --current-config\`. Otherwise ${others}.`
      : `Run \`${again} --current-config\`, which pulls by name an image whose digest is gone. If the name is gone too, push it again first. Otherwise ${others}.`;
  if (failure.code === "pull-failed" || failure.code === "login-refused")
    return `Once the registry gives the image, run \`${again}\`. Or push it to another registry, name that in service.image, and run \`${again} --current-config\`.`;
  if (failure.outcome !== "rejected" || options.currentConfig) return null;
  return `\`${again} --current-config\` rebuilds it from today's config. Otherwise ${others}.`;
}

function wayOutOfOutage(run: Run | null, migration: Aftermath["migration"], trouble: CutoverError): string | null {
  if (run?.outcome === "staged")
    return "Run `cutover promote` to give the traffic to the staged release, which passes.";
  if (run?.failure && migration)
    return "The migration may be the cause. Deploy a version that runs on the new schema with `cutover deploy <version>`.";
  return [run?.failure?.hint, trouble.hint].filter(Boolean).join(" ");
}

/** The run's own failure, if it has one, with the migration that it leaves behind. */
function failureOf(state: State, run: Run | null, migration: Aftermath["migration"]): ErrorReport | undefined {
  if (!run?.failure) return undefined;
  const { code, message, hint, diagnostics } = run.failure;
  const whole = migration ? `${message} ${MIGRATIONS[migration]}` : message;
  return { code, message: whole, hint: wayOutOfRollback(state, run) ?? hint, diagnostics };
}

export function conclude(view: View): Conclusion {
  const { state, goal, seen } = view;
  const run = runInHand(state, goal);
  const outcome = run?.outcome ?? "ok";
  const migration = run ? migrationOf(state, run) : undefined;
  const error = failureOf(state, run, migration);
  const hasSay = outcome !== "attention" && hasOwnResult(view, run);
  const trouble = hasSay ? (seen.run.productionTrouble ?? idleWorkers(state)) : null;
  if (!trouble) return { outcome, ...(error && { error }) };
  const isFailing = trouble.code !== WORKERS_DOWN;
  const before = error?.message ?? (isFailing && migration ? `${nameOf(state.migration)} has migrated.` : "");
  const hint = isFailing
    ? (run && wayOutOfRollback(state, run)) || wayOutOfOutage(run, migration, trouble)
    : trouble.hint;
  return {
    outcome: "attention",
    error: {
      code: error?.code ?? trouble.code,
      message: `${before} ${withoutQuotes(trouble)}`.trim(),
      hint,
      diagnostics: error?.diagnostics ?? trouble.diagnostics,
    },
    ...(isFailing && { failing: true }),
  };
}
