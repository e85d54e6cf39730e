// What every workflow's job begins with: its environment and credentials, the install, and the caches.
import { shellWord } from "../../system/printable.js";
import type { InitPlatform } from "../program.js";
import { USUAL_NODE, type Installer } from "./installer.js";

export interface WorkflowSettings {
  platform: InitPlatform;
  environment: string;
  /** Tells the app from others in the repository, in names. Null for the one at its top. */
  label: string | null;
  /** The config's folder within the repository; empty at its top. */
  directory: string;
  /** The config's name, where cutover would not find it by itself. */
  file: string | null;
  /** Null outside a Node project. */
  installer: Installer | null;
  /** The image that the version is a tag of, and whether a Dockerfile beside the config builds it. */
  image: { name: string; isBuilt: boolean } | null;
  /** The variables that the config takes as secrets. */
  secrets: string[];
}

export interface Job {
  name: "release" | "operate" | "canary";
  /** An expression for the environment's name in the config. */
  environment: string;
  /** More keys of the job. */
  keys?: string;
  /** A step that needs the credentials, and a folder with nothing installed in it. */
  build?: string | null;
}

/** A cancelled job gets 5 minutes more, and credentials that ran out in a deploy could not move the address back. */
const JOB_MINUTES = 110;
const ROLE_SECONDS = 7200;

const INSTALL_CACHE = "~/.cache/cutover/install";
const ENGINE_CACHE = ["~/.cache/cutover/pulumi", "~/.cache/cutover/pulumi-home/plugins"];

export const expression = (text: string): string => `\${{ ${text} }}`;

/** Leaves out the parts that do not apply. */
export const lines = (...parts: (string | false | null | undefined)[]): string => parts.filter(Boolean).join("\n");

export const indent = (spaces: number, text: string): string => text.replace(/^(?=.)/gm, " ".repeat(spaces));

/** GitHub evaluates `${{` inside quotes too. */
export const yamlText = (text: string): string => JSON.stringify(text).replaceAll("${{", () => expression("'${{'"));

export function cutoverCommand({ file }: Pick<WorkflowSettings, "file">): string {
  return file === null ? "cutover" : `cutover --config=${shellWord(file).replaceAll("${{", () => "$''{{")}`;
}

export function registryOf(image: string): { kind: "github" | "ecr" | "other"; host: string } {
  const host = /^([^/]*[.:][^/]*|localhost)\//.exec(image)?.[1] ?? "docker.io";
  return { kind: host === "ghcr.io" ? "github" : /^\d{12}\.dkr[.-]ecr/.test(host) ? "ecr" : "other", host };
}

/** The job's variables, each with the expression for its value. */
function variables({ platform, image, secrets }: WorkflowSettings): Record<string, string> {
  const from = (context: string, ...names: string[]): Record<string, string> =>
    Object.fromEntries(names.map((name) => [name, `${context}.${name}`]));
  const registry = image && registryOf(image.name).kind;
  return {
    ...from(
      "vars",
      "DEPLOY_STATE",
      ...(platform === "digitalocean" ? ["DEPLOY_STATE_ENDPOINT", "DEPLOY_STATE_REGION"] : []),
    ),
    ...from("secrets", "PULUMI_CONFIG_PASSPHRASE", ...secrets),
    ...(platform !== "ec2" && from("secrets", "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY")),
    ...(platform === "digitalocean" && from("secrets", "DIGITALOCEAN_TOKEN")),
    ...(registry === "other" && { ...from("vars", "REGISTRY_USERNAME"), ...from("secrets", "REGISTRY_PASSWORD") }),
    ...(registry === "github" && {
      REGISTRY_USERNAME: "vars.REGISTRY_USERNAME || github.actor",
      REGISTRY_PASSWORD: "secrets.REGISTRY_PASSWORD || github.token",
    }),
  };
}

/** What the repository must be given: the names that have no fallback. */
export function requiredNames(settings: WorkflowSettings, context: "vars" | "secrets"): string[] {
  const names = Object.entries(variables(settings)).flatMap(([name, value]) =>
    value === `${context}.${name}` ? [name] : [],
  );
  if (context === "secrets") return names;
  return [
    ...names,
    ...(settings.platform === "ec2" ? ["AWS_ROLE_ARN", "AWS_REGION"] : []),
    ...(settings.installer === null ? ["CUTOVER_PACKAGE"] : []),
  ];
}

// The action passes over a role that is empty, and then blames the credentials.
const ASSUME_ROLE = `- name: Check the role
  if: vars.AWS_ROLE_ARN == ''
  run: |
    echo "::error::Set the variable AWS_ROLE_ARN to a role that trusts this repository's OIDC token."
    exit 2
- uses: aws-actions/configure-aws-credentials@v5
  with:
    role-to-assume: ${expression("vars.AWS_ROLE_ARN")}
    aws-region: ${expression("vars.AWS_REGION || 'us-east-1'")}
    # Longer than the job, so that a deploy can always go back. The role must allow sessions of 2 hours.
    role-duration-seconds: ${ROLE_SECONDS}`;

/** Neither a fault of the cache nor its slowness may fail the job. */
function cacheStep(name: string, condition: string | null, rest: string): string {
  const keys = lines(condition && `if: ${condition}`, "continue-on-error: true", "timeout-minutes: 2", rest);
  return `- name: ${name}\n${indent(2, keys)}`;
}

function cacheAction(action: "restore" | "save", cache: "install" | "engine"): string {
  const path = cache === "install" ? INSTALL_CACHE : `|\n${indent(4, lines(...ENGINE_CACHE))}`;
  return `uses: actions/cache/${action}@v5
with:
  path: ${path}
  key: cutover-${cache}-${expression("runner.os")}-${expression("runner.arch")}-${expression("steps.key.outputs.hash")}`;
}

const PACKAGE_VARIABLE = `env:
  # A git URL with a commit, or a tarball's URL or path.
  CUTOVER_PACKAGE: ${expression("vars.CUTOVER_PACKAGE")}`;

function keyStep({ installer }: WorkflowSettings): string {
  const sources =
    installer === null
      ? 'echo "$CUTOVER_PACKAGE"; cat -- "$CUTOVER_PACKAGE"'
      : `cat package.json ${installer.top === "." ? "" : `${installer.top}/package.json `}${installer.top}/${installer.lockFile}`;
  const script = `id: key
run: |
  hash=$({ pwd; node -p process.versions.modules; ${sources} 2> /dev/null || true; } | sha256sum)
  echo "hash=\${hash%% *}" >> "$GITHUB_OUTPUT"`;
  return cacheStep("Name the caches", null, lines(installer === null && PACKAGE_VARIABLE, script));
}

const STANDALONE_INSTALL = `if [ "$CACHED" != true ] || ! cutover --version; then
  if [ -z "$CUTOVER_PACKAGE" ]; then
    echo "::error::Set the variable CUTOVER_PACKAGE to cutover's git URL or tarball."
    exit 2
  fi
  rm -rf "$cache"
  npm install --prefix "$cache" -- "$CUTOVER_PACKAGE"
  echo "fresh=true" >> "$GITHUB_OUTPUT"
fi`;

function projectInstall({ top, tool, command }: Installer): string {
  const fresh = lines(
    "# A cache that came in part must not pass for an install.",
    'rm -rf "$cache"',
    'if [ "$CACHED" = true ]; then find . -name node_modules -prune -exec rm -rf {} +; fi',
    tool && `npm install --global --prefix "$cache" ${tool}`,
    command,
    'echo "fresh=true" >> "$GITHUB_OUTPUT"',
  );
  return lines(
    top !== "." && `cd ${top}`,
    'if [ "$CACHED" != true ] || ! tar -xf "$cache/modules.tar" || ! cutover --version; then',
    indent(2, fresh),
    "fi",
    "if ! command -v cutover; then",
    '  echo "::error::cutover was not installed. Add it to package.json, and commit the lock file."',
    "  exit 2",
    "fi",
  );
}

/** The last comes first on PATH. */
function binFolders(installer: Installer | null): string[] {
  if (installer === null) return ["$cache/node_modules/.bin"];
  const depth = installer.top === "." ? 0 : installer.top.split("/").length;
  return [
    ...Array.from({ length: depth + 1 }, (_, up) => `$PWD/${"../".repeat(up)}node_modules/.bin`),
    ...(installer.tool === null ? [] : ["$cache/bin"]),
  ].reverse();
}

function installStep(settings: WorkflowSettings): string {
  const { installer, platform } = settings;
  const secrets = Object.entries(variables(settings)).flatMap(([name, value]) =>
    /^secrets/.test(value) ? [name] : [],
  );
  const role = ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN", "ACTIONS_ID_TOKEN_REQUEST_TOKEN"];
  const script = `# Packages' install scripts have no need of the secrets.
unset ${[...secrets, ...(platform === "ec2" ? role : [])].join(" ")}
cache=${INSTALL_CACHE}
# Not through npx: with exec, cutover is the step's own process, and gets the signal when a job is cancelled.
bins=(${binFolders(installer)
    .map((folder) => `"${folder}"`)
    .join(" ")})
for bin in "\${bins[@]}"; do
  PATH="$bin:$PATH"
  echo "$bin" >> "$GITHUB_PATH"
done
${installer === null ? STANDALONE_INSTALL : projectInstall(installer)}
# Without a whole engine from the cache, cutover fetches what it needs.
if [ -z "$ENGINE" ]; then rm -rf ${ENGINE_CACHE.join(" ")}; fi
echo "PULUMI_HOME=$HOME/.cache/cutover/pulumi-home" >> "$GITHUB_ENV"`;
  return `- name: Install
  id: install
${indent(2, installer === null ? PACKAGE_VARIABLE : "env:")}
    CACHED: ${expression("steps.install-cache.outputs.cache-hit")}
    ENGINE: ${expression("steps.engine-cache.outputs.cache-matched-key")}
  run: |
${indent(4, script)}`;
}

/** As one archive, which has every workspace's node_modules, whatever its folder is called. */
function saveInstall({ installer }: WorkflowSettings): string {
  const isFresh = "steps.install.outputs.fresh == 'true'";
  const save = (condition: string): string => cacheStep("Save the install", condition, cacheAction("save", "install"));
  if (installer === null) return save(isFresh);
  const script = lines(
    installer.top !== "." && `cd ${installer.top}`,
    `mkdir -p ${INSTALL_CACHE}`,
    `find . -name node_modules -prune -print0 | tar -cf ${INSTALL_CACHE}/modules.tar --null -T -`,
  );
  return lines(
    cacheStep("Pack the install", isFresh, `id: pack\nrun: |\n${indent(2, script)}`),
    save("steps.pack.outcome == 'success'"),
  );
}

/** A cache cannot be changed, so it waits for a deploy that is known to have fetched the providers. */
export const SAVE_ENGINE = cacheStep(
  "Save the engine",
  `steps.engine-cache.outputs.cache-hit != 'true' && contains(fromJSON('["deployed", "staged"]'), steps.deploy.outputs.outcome)`,
  cacheAction("save", "engine"),
);

function setUp(settings: WorkflowSettings, { name, build }: Job): string {
  const engine = lines(
    "id: engine-cache",
    cacheAction("restore", "engine"),
    // A release starts afresh, or the cache would keep every provider that it ever had.
    name !== "release" && `  restore-keys: cutover-engine-${expression("runner.os")}-${expression("runner.arch")}-`,
  );
  const hasKey = "steps.key.outcome == 'success'";
  return lines(
    "- uses: actions/checkout@v5\n  with:\n    persist-credentials: false",
    settings.platform === "ec2" && ASSUME_ROLE,
    build,
    `- uses: actions/setup-node@v5\n  with:\n    node-version: ${settings.installer?.node ?? USUAL_NODE}`,
    "    # A fault of its own cache would fail the job.\n    package-manager-cache: false",
    keyStep(settings),
    cacheStep("Restore the install", hasKey, `id: install-cache\n${cacheAction("restore", "install")}`),
    cacheStep("Restore the engine", hasKey, engine),
    installStep(settings),
    // A rollback does not wait for an upload.
    name !== "operate" && saveInstall(settings),
  );
}

/** Everything that follows a workflow's triggers. */
export function jobs(settings: WorkflowSettings, job: Job, steps: string): string {
  const { platform, label, directory, image } = settings;
  const permissions = lines(
    "contents: read",
    platform === "ec2" && "id-token: write",
    image && registryOf(image.name).kind === "github" && `packages: ${job.build ? "write" : "read"}`,
  );
  const values = Object.entries({ CUTOVER_ENV: job.environment, ...variables(settings) });
  const record =
    job.name === "release"
      ? `url: ${expression("steps.deploy.outputs.url")}`
      : "# Only a release is listed as a deployment.\ndeployment: false";
  const keys = `runs-on: ubuntu-latest
timeout-minutes: ${JOB_MINUTES}
# Reviewers or a wait timer on this environment would also hold up a rollback and the canary.
environment:
  name: ${label === null ? "" : `${label}-`}${expression(job.environment)}
${indent(2, record)}
defaults:
  run:
    shell: bash
    working-directory: ${yamlText(directory || ".")}
# Add whatever else the config reads, in all three workflows. Add secrets to the Install step's unset too.
env:
${indent(2, lines(...values.map(([name, value]) => `${name}: ${expression(value)}`)))}
steps:
${indent(2, lines(setUp(settings, job), steps))}`;
  return `permissions:
${indent(2, permissions)}

# There is no concurrency group on purpose: it would queue an abort or a rollback behind the run that it must stop.
# cutover has its own lock.

jobs:
  ${job.name}:
${indent(4, lines(job.keys, keys))}
`;
}
