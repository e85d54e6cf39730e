// The values that fill the GitHub workflows' templates. In those, a workflow's inputs reach the shell only as variables,
// and reach cutover only after "--" or "=", so that they stay text.
import { shellWord } from "../../system/printable.js";
import type { InitPlatform } from "../program.js";
import { USUAL_NODE, type Installer } from "./installer.js";
import { registryOf } from "./registry.js";
import { render } from "./render.js";
import canary from "./templates/canary.yml.mustache" with { type: "text" };
import operate from "./templates/operate.yml.mustache" with { type: "text" };
import checkout from "./templates/parts/checkout.yml.mustache" with { type: "text" };
import endPrepare from "./templates/parts/end-prepare.yml.mustache" with { type: "text" };
import install from "./templates/parts/install.yml.mustache" with { type: "text" };
import job from "./templates/parts/job.yml.mustache" with { type: "text" };
import permissions from "./templates/parts/permissions.yml.mustache" with { type: "text" };
import saveInstall from "./templates/parts/save-install.yml.mustache" with { type: "text" };
import startPrepare from "./templates/parts/start-prepare.yml.mustache" with { type: "text" };
import release from "./templates/release.yml.mustache" with { type: "text" };

const TEMPLATES = { release, operate, canary };
const PARTS = { permissions, job, checkout, install, saveInstall, startPrepare, endPrepare };

export const WORKFLOWS = ["release", "operate", "canary"] as const;

export interface WorkflowSettings {
  platform: InitPlatform;
  environment: string;
  /** It goes into names, to tell this app from others in the repository. Null for the app at the repository's top. */
  label: string | null;
  /** The config's folder within the repository; empty at its top. */
  directory: string;
  /** The config's file name. Null if it is a usual one, which cutover finds by itself. */
  file: string | null;
  /** Null outside a Node project. */
  installer: Installer | null;
  /** The image that the version is a tag of, and whether a Dockerfile beside the config builds it. */
  image: { name: string; isBuilt: boolean } | null;
  /** Only a config with a `service` can have a spare. */
  hasService: boolean;
  /** The variables that the config takes as secrets. */
  secrets: string[];
}

/** Quotes text for YAML. GitHub evaluates `${{` inside quotes too, so that is written as an expression that yields it. */
export function yamlText(text: string): string {
  return JSON.stringify(text).replaceAll("${{", () => "${{ '${{' }}");
}

/** In the config's name, `${{` is broken up by an empty pair of quotes, so that GitHub does not evaluate it. */
export function cutoverCommand({ file }: Pick<WorkflowSettings, "file">): string {
  return file === null ? "cutover" : `cutover --config=${shellWord(file).replaceAll("${{", () => "$''{{")}`;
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

/** The variables or secrets that the user must set on GitHub: those that have no fallback. */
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

/** The folders in which cutover or the package manager may be installed. The last comes first on PATH. */
function binFolders(installer: Installer | null): string[] {
  if (installer === null) return ["$cache/node_modules/.bin"];
  const depth = installer.top === "." ? 0 : installer.top.split("/").length;
  return [
    ...Array.from({ length: depth + 1 }, (_, up) => `$PWD/${"../".repeat(up)}node_modules/.bin`),
    ...(installer.tool === null ? [] : ["$cache/bin"]),
  ].reverse();
}

function imageBuild(image: string): { image: string; registry: string; ecrRegion: string | null } {
  const { kind, host } = registryOf(image);
  const region = /\.dkr[.-]ecr(?:-fips)?\.([^.]+)/.exec(host)?.[1] ?? '"$AWS_REGION"';
  return { image, registry: host, ecrRegion: kind === "ecr" ? region : null };
}

export function renderWorkflow(workflow: (typeof WORKFLOWS)[number], settings: WorkflowSettings): string {
  const { platform, environment, label, directory, installer, image, hasService } = settings;
  const isRelease = workflow === "release";
  const build = isRelease && image?.isBuilt ? imageBuild(image.name) : null;
  const isOnGithub = image !== null && registryOf(image.name).kind === "github";
  const jobVariables = Object.entries(variables(settings)).map(([name, value]) => ({ name, value }));
  const secrets = jobVariables.filter(({ value }) => value.startsWith("secrets."));
  const values = {
    isRelease,
    label,
    environment,
    chosenEnvironment: workflow === "canary" ? "matrix.environment" : `inputs.environment || '${environment}'`,
    directory: yamlText(directory || "."),
    cutover: cutoverCommand(settings),
    variables: jobVariables,
    secrets: secrets.map(({ name }) => name).join(" "),
    assumesRole: platform === "ec2",
    build,
    hasService,
    needsTag: image !== null && !image.isBuilt,
    isOnGithub,
    installsWithNpm: installer === null || installer.manager === "npm",
    packagesPermission: isOnGithub && (build ? "write" : "read"),
    node: installer?.node ?? USUAL_NODE,
    installer: installer && { ...installer, isNested: installer.top !== "." },
    binFolders: binFolders(installer)
      .map((folder) => `"${folder}"`)
      .join(" "),
  };
  return render(TEMPLATES[workflow], values, PARTS);
}
