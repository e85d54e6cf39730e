// The GitHub Actions workflows. Inputs reach a shell only as variables, and reach cutover only after "--" or "=".
import { cutoverCommand, expression, indent, jobs, lines, registryOf, SAVE_ENGINE } from "./job.js";
import type { Job, WorkflowSettings } from "./job.js";

/** Inputs that are passed on as the flag of the same name, each with its description. */
type FlagInputs = Record<string, string>;

const RELEASE_SWITCHES = {
  full: "Leave out the config's steps",
  replace: "Replace the machines even if nothing changed",
  "keep-failed": "Leave a failed release running, for debugging",
  irreversible: "Forbid automatic rollback past this release",
  "allow-delete": "Let shared stacks lose or replace resources",
};

const OPERATE_SWITCHES = {
  "dry-run": "rollback, prune: only say what would happen",
  "current-config": "rollback: rebuild from today's config",
  "keep-failed": "rollback: keep the release that is left, for debugging",
  full: "promote: leave out the steps that remain",
};

const OPERATE_VALUES = {
  from: "rollback: act only if this version is live",
  limit: "history: how many runs",
  machine: "logs: which of the release's machines",
};

const variableOf = (input: string): string => input.toUpperCase().replaceAll("-", "_");

function inputs(type: "string" | "boolean", described: FlagInputs): string {
  const declare = ([name, description]: [string, string]): string =>
    `${name}:\n  description: ${JSON.stringify(description)}\n  type: ${type}`;
  return lines(...Object.entries(described).map(declare));
}

function asVariables(...names: string[]): string {
  return lines(...names.map((name) => `${variableOf(name)}: ${expression(`inputs.${name}`)}`));
}

function asFlags(switches: FlagInputs, values: FlagInputs = {}): string {
  return lines(
    ...Object.keys(switches).map((name) => `if [ "$${variableOf(name)}" = true ]; then args+=(--${name}); fi`),
    ...Object.keys(values).map(
      (name) => `if [ -n "$${variableOf(name)}" ]; then args+=(--${name}="$${variableOf(name)}"); fi`,
    ),
  );
}

function title(name: string, { label }: WorkflowSettings): string {
  return `name: ${name}${label === null ? "" : ` ${label}`}`;
}

function byHand(settings: WorkflowSettings, ...declared: (string | false)[]): string {
  const environment = inputs("string", { environment: "Environment in the config" });
  return `  workflow_dispatch:
    inputs:
${indent(6, lines(...declared, environment, `  default: ${JSON.stringify(settings.environment)}`))}`;
}

const chosenEnvironment = ({ environment }: WorkflowSettings): string => `inputs.environment || '${environment}'`;

function buildStep(image: string): string {
  const { kind, host } = registryOf(image);
  const login =
    kind === "ecr"
      ? `aws ecr get-login-password --region ${/\.dkr[.-]ecr(?:-fips)?\.([^.]+)/.exec(host)?.[1] ?? '"$AWS_REGION"'} | docker login ${host} --username AWS`
      : `docker login ${host} --username="$REGISTRY_USERNAME"`;
  return `- name: Build the image
  # A version that was asked for by name is an image that exists.
  if: ${expression("!inputs.version && !inputs.dry-run")}
  env:
    IMAGE: ${image}:${expression("github.sha")}
  run: |
    ${login} --password-stdin${kind === "ecr" ? "" : ' <<< "$REGISTRY_PASSWORD"'}
    trap 'docker logout ${host}' EXIT
    # A re-run deploys the image that the first run built.
    if ! docker manifest inspect "$IMAGE" > /dev/null 2>&1; then
      docker build --tag "$IMAGE" .
      docker push "$IMAGE"
    fi`;
}

function release(settings: WorkflowSettings): string {
  const { image } = settings;
  const cutover = cutoverCommand(settings);
  const needsTag = image !== null && !image.isBuilt;
  const job: Job = {
    name: "release",
    environment: chosenEnvironment(settings),
    build: image?.isBuilt ? buildStep(image.name) : null,
  };
  const steps = `- name: Deploy
  id: deploy
  env:
    VERSION: ${expression("inputs.version || github.sha")}
    # It grows with each run and stays the same in a re-run. run_number would start again if this file were renamed.
    ORDER: ${expression("github.run_id")}
${indent(4, asVariables("stage", "dry-run", ...Object.keys(RELEASE_SWITCHES)))}
  run: |
    args=(deploy --lock-wait 30m --order="$ORDER")
    if [ "$DRY_RUN" = true ]; then args=(plan); fi
    if [ "$STAGE" = true ]; then args+=(--no-promote); fi
${indent(4, asFlags(RELEASE_SWITCHES))}
    exec ${cutover} "\${args[@]}" -- "$VERSION"
- name: Abort
  if: cancelled() && steps.deploy.outcome == 'cancelled'
  env:
    THIS_RUN: /actions/runs/${expression("github.run_id")}
  run: |
    # A job that was cancelled while it queued for the lock must not abort the run that it waited for.
    status=$(${cutover} status --json || true)
    job=$(node -p 'const s = JSON.parse(fs.readFileSync(0)); (s.interrupted ?? s.running)?.by.job' <<< "$status")
    if [[ "$job/" == *"$THIS_RUN/"* ]]; then exec ${cutover} abort; fi
${SAVE_ENGINE}`;
  return `${title("Release", settings)}

on:
  # To release every commit:
  # push:
  #   branches: [main]
${byHand(
  settings,
  inputs("string", { version: needsTag ? "The image's tag" : "Version to deploy (default is the commit)" }),
  needsTag && "  required: true",
  inputs("boolean", {
    stage: "Stop before the switch, to promote later",
    "dry-run": "Only show the plan",
    ...RELEASE_SWITCHES,
  }),
)}

${jobs(settings, job, steps)}`;
}

function operate(settings: WorkflowSettings): string {
  const steps = `- name: Operate
  env:
${indent(4, asVariables("operation", "version", "reason", ...Object.keys({ ...OPERATE_SWITCHES, ...OPERATE_VALUES })))}
  run: |
    case "$OPERATION" in
      # It stops a deploy by itself. The wait is for a command that has no run to stop, such as a prune.
      rollback) args=(rollback --lock-wait 30m) ;;
      status | history | logs | promote | abort | resume | prune | adopt) args=("$OPERATION") ;;
      "lock status" | "lock release") args=(lock "\${OPERATION#lock }") ;;
      "lock acquire") args=(lock acquire --message="$REASON") ;;
      *) echo "Unknown operation" >&2; exit 2 ;;
    esac
    # cutover refuses a flag that the operation does not have, so a dry run never acts.
${indent(4, asFlags(OPERATE_SWITCHES, OPERATE_VALUES))}
    exec ${cutoverCommand(settings)} "\${args[@]}" -- \${VERSION:+"$VERSION"}`;
  return `${title("Operate", settings)}
run-name: ${["operation", "version", "environment"].map((name) => expression(`inputs.${name}`)).join(" ")}

on:
${byHand(
  settings,
  `operation:
  description: What to do
  type: choice
  options:
    [status, history, logs, promote, rollback, abort, resume, prune, adopt, lock status, lock acquire, lock release]`,
  inputs("string", { version: "promote, rollback, logs: a version. logs also takes staged, standby or failed" }),
  inputs("boolean", OPERATE_SWITCHES),
  inputs("string", { ...OPERATE_VALUES, reason: "lock acquire: why deploys are frozen" }),
)}

${jobs(settings, { name: "operate", environment: chosenEnvironment(settings) }, steps)}`;
}

function canary(settings: WorkflowSettings): string {
  const cutover = cutoverCommand(settings);
  const keys = `strategy:
  fail-fast: false
  matrix:
    # Each gets a job, with its own secrets.
    environment: [${JSON.stringify(settings.environment)}]`;
  const steps = `- name: Check production
  id: canary
  # Add --rollback to go back to a standby when production fails.
  run: exec ${cutover} canary
- name: Prune an expired standby
  if: steps.canary.outputs.outcome == 'healthy' && steps.canary.outputs.standby-version != ''
  run: |
    # Only then, because a prune takes the lock, and also removes the failures that were kept for debugging.
    due=$(${cutover} status --json | node -p 'const s = JSON.parse(fs.readFileSync(0));
      !(s.lock || s.running || s.interrupted || s.paused) && Date.parse(s.standby?.expiresAt) <= Date.now() ? "yes" : "no"')
    if [ "$due" = yes ]; then exec ${cutover} prune --lock-wait 30m; fi`;
  return `${title("Canary", settings)}

on:
  schedule:
    # Hourly is 720 jobs a month for each environment, and a private repository pays a minute or more for each. Every
    # 15 minutes is 2,880, which is more than the free plan's 2,000 minutes. Without minutes, a rollback cannot start.
    - cron: "37 * * * *"
  workflow_dispatch:

${jobs(settings, { name: "canary", environment: "matrix.environment", keys }, steps)}`;
}

export const WORKFLOWS = { release, operate, canary };
