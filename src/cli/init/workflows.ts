// The GitHub Actions workflows. Inputs reach a shell only as variables, and reach cutover only after "--" or "=".
import { shellWord } from "../../system/printable.js";
import type { InitPlatform } from "../program.js";

export interface WorkflowSettings {
  platform: InitPlatform;
  environment: string;
  /** The config's folder within the repository; empty at its top. */
  directory: string;
  /** The config's name, where cutover would not find it by itself. */
  file: string | null;
}

const expression = (text: string): string => `\${{ ${text} }}`;

const NO_CONCURRENCY = `# There is no concurrency group on purpose: it would queue an abort or a rollback behind the run that it must stop.
# cutover has its own lock.`;

function header({ platform, environment, directory }: WorkflowSettings): string {
  const secrets = [
    "PULUMI_CONFIG_PASSPHRASE",
    "AWS_ACCESS_KEY_ID",
    "AWS_SECRET_ACCESS_KEY",
    ...(platform === "digitalocean" ? ["DIGITALOCEAN_TOKEN"] : []),
  ];
  return `permissions:
  contents: read

${NO_CONCURRENCY}

defaults:
  run:
    shell: bash
    working-directory: ${JSON.stringify(directory || ".")}

env:
  CUTOVER_ENV: ${expression(`inputs.environment || '${environment}'`)}
  # "s3://bucket/prefix". The AWS variables below must reach that bucket.
  DEPLOY_STATE: ${expression("vars.DEPLOY_STATE")}
  AWS_REGION: ${expression("vars.AWS_REGION || 'us-east-1'")}
${secrets.map((name) => `  ${name}: ${expression(`secrets.${name}`)}`).join("\n")}`;
}

const SET_UP = `      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-node@v5
        with:
          node-version: 22
      - name: Install
        run: |
          # Packages' install scripts have no need of the secrets.
          unset PULUMI_CONFIG_PASSPHRASE AWS_ACCESS_KEY_ID AWS_SECRET_ACCESS_KEY DIGITALOCEAN_TOKEN
          npm ci
          # Not through npx: with exec, cutover is the step's own process, and gets the signal when a job is cancelled.
          printf '%s\\n' "$PWD/node_modules/.bin" "$GITHUB_WORKSPACE/node_modules/.bin" >> "$GITHUB_PATH"`;

/** Everything between a workflow's triggers and its own steps. */
function job(settings: WorkflowSettings, name: string, timeoutMinutes: number): string {
  return `${header(settings)}

jobs:
  ${name}:
    runs-on: ubuntu-latest
    timeout-minutes: ${timeoutMinutes}
    steps:
${SET_UP}`;
}

function environmentInput({ environment }: WorkflowSettings): string {
  return `      environment:
        description: Environment in the config
        type: string
        default: ${JSON.stringify(environment)}`;
}

function release(settings: WorkflowSettings, cutover: string): string {
  return `name: Release

on:
  workflow_dispatch:
    inputs:
      version:
        description: Version to deploy (default is the commit)
        type: string
      stage:
        description: Stop before the switch, to promote later
        type: boolean
        default: false
${environmentInput(settings)}

${job(settings, "release", 120)}
      - name: Deploy
        id: deploy
        env:
          VERSION: ${expression("inputs.version || github.sha")}
          STAGE: ${expression("inputs.stage")}
        run: |
          args=(deploy --lock-wait 30m)
          if [ "$STAGE" = true ]; then args+=(--no-promote); fi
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
`;
}

function operations(settings: WorkflowSettings, cutover: string): string {
  return `name: Operate

on:
  workflow_dispatch:
    inputs:
      operation:
        description: What to do
        type: choice
        options: [status, promote, rollback, abort, resume, prune, adopt, lock status, lock acquire, lock release]
      version:
        description: Version, for promote and rollback (optional)
        type: string
      reason:
        description: Reason, for lock acquire
        type: string
${environmentInput(settings)}

${job(settings, "operate", 120)}
      - name: Operate
        env:
          OPERATION: ${expression("inputs.operation")}
          VERSION: ${expression("inputs.version")}
          REASON: ${expression("inputs.reason")}
        run: |
          case "$OPERATION" in
            promote | rollback) exec ${cutover} "$OPERATION" -- \${VERSION:+"$VERSION"} ;;
            status | abort | resume | prune | adopt) exec ${cutover} "$OPERATION" ;;
            "lock status" | "lock release") exec ${cutover} lock "\${OPERATION#lock }" ;;
            "lock acquire") exec ${cutover} lock acquire --message="$REASON" ;;
            *) echo "Unknown operation" >&2; exit 2 ;;
          esac
`;
}

function canary(settings: WorkflowSettings, cutover: string): string {
  return `name: Canary

on:
  schedule:
    - cron: "7,22,37,52 * * * *"
  workflow_dispatch:
    inputs:
${environmentInput(settings)}

${job(settings, "canary", 30)}
      - name: Check production
        # Add --rollback to go back to a standby when production fails.
        run: exec ${cutover} canary
`;
}

/** By file name. */
export function workflows(settings: WorkflowSettings): Record<string, string> {
  const cutover = settings.file === null ? "cutover" : `cutover --config=${shellWord(settings.file)}`;
  return {
    "cutover-release.yml": release(settings, cutover),
    "cutover-operate.yml": operations(settings, cutover),
    "cutover-canary.yml": canary(settings, cutover),
  };
}
