// Fits the workflows to a repository: where they go, what they are called, and what is left to set up.
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { basename, dirname, join, relative } from "node:path";
import { invalid } from "../../contracts/errors.js";
import { ifPossible } from "../../system/attempts.js";
import { CONFIG_FILE_NAMES, ownManifest } from "../../system/paths.js";
import { sha256 } from "../../system/sha256.js";
import type { InitPlatform } from "../program.js";
import { hasServiceIn, imageIn, secretsIn } from "./config-text.js";
import { findInstaller, type Installer } from "./installer.js";
import { registryOf } from "./registry.js";
import {
  cutoverCommand,
  renderWorkflow,
  requiredNames,
  WORKFLOWS,
  yamlText,
  type WorkflowSettings,
} from "./workflows.js";

export interface Project {
  app: string;
  platform: InitPlatform;
  environment: string;
  /** The config's path, and its text. */
  config: string;
  source: string;
}

type Place = Pick<WorkflowSettings, "directory" | "file">;

/** GitHub reads workflows only at the top of the repository. */
export function repositoryRoot(start: string): string {
  for (let directory = start; directory !== dirname(directory); directory = dirname(directory)) {
    if (existsSync(join(directory, ".git"))) return directory;
  }
  return start;
}

/** Whether a workflow runs this config. Null if the user has removed its working-directory, so that we cannot tell. */
function runsConfig(workflow: string, place: Place): boolean | null {
  const folder = /^\s*working-directory: (.*?)\s*$/m.exec(workflow)?.[1];
  if (folder === undefined) return null;
  const directory = place.directory || ".";
  const isSameFile =
    place.file === null ? !workflow.includes("cutover --config=") : workflow.includes(`${cutoverCommand(place)} `);
  return isSameFile && [yamlText(directory), `'${directory}'`, directory].includes(folder);
}

/** If this config has workflows already, their label is kept. Otherwise it gets the shortest that no other config uses. */
function chooseLabel(folder: string, app: string, place: Place): string | null {
  const found = (ifPossible(() => readdirSync(folder)) ?? []).flatMap((name) => {
    const match = /^cutover-(?:([a-z\d-]+)-)?(?:release|operate|canary)\.yml$/.exec(name);
    const read = (): string => ifPossible(() => readFileSync(join(folder, name), "utf8")) ?? "";
    return match ? [{ label: match[1] ?? null, isOurs: runsConfig(read(), place) }] : [];
  });
  const own = found.find(({ isOurs }) => isOurs);
  if (own) return own.label;
  const isFree = (label: string | null): boolean => !found.some((one) => one.label === label && one.isOurs === false);
  if (place.directory === "" && isFree(null)) return null;
  return isFree(app) ? app : `${app}-${sha256(join(place.directory, place.file ?? "")).slice(0, 6)}`;
}

function installAdvice(installer: Installer | null): string | false {
  if (installer === null)
    return "CUTOVER_PACKAGE is where the workflows get cutover: a git URL with a commit, or a tarball.";
  const { manager, missing, lockFile, isLocked } = installer;
  const sources = missing.map((name) =>
    name === "cutover" ? "<cutover's git URL or tarball>" : `"${name}@${ownManifest().peerDependencies[name] ?? ""}"`,
  );
  const allowance = manager === "npm" ? " --allow-git=all" : "";
  if (missing.length > 0) return `Run \`${manager} add${allowance} ${sources.join(" ")}\`, and commit ${lockFile}.`;
  return !isLocked && `Run \`${manager} install\`, and commit ${lockFile}.`;
}

function advice(settings: WorkflowSettings, source: string): (string | false)[] {
  const { platform, environment, label, image, installer } = settings;
  const name = label === null ? environment : `${label}-${environment}`;
  const [variables, secrets] = (["vars", "secrets"] as const).map((kind) => requiredNames(settings, kind).join(", "));
  const registry = image && registryOf(image.name).kind;
  const unread = requiredNames(settings, "vars").filter((one) => /^DEPLOY_STATE/.test(one) && !source.includes(one));
  return [
    `On GitHub, give the environment "${name}" its variables (${variables}) and secrets (${secrets}).`,
    platform === "digitalocean" && "The AWS_ secrets take the keys of a Spaces bucket. No AWS account is needed.",
    platform === "ec2" &&
      "The role must trust that environment's OIDC token, as in cutover's examples/iam/github-trust.json, and allow sessions of 2 hours.",
    registry === "ecr" &&
      image?.isBuilt === true &&
      "To push the image, the role also needs cutover's examples/iam/ecr-push.json.",
    registry === "github" &&
      'If the image was first pushed by hand, add this repository under "Manage Actions access" in its package\'s settings on GitHub.',
    platform !== "local" &&
      unread.length > 0 &&
      `The config does not read ${unread.join(", ")}. See that its \`state\` names a bucket, with its endpoint if that is not AWS's.`,
    installAdvice(installer),
    image !== null &&
      !image.isBuilt &&
      `There is no Dockerfile beside the config, so push ${image.name}:<version> before each release.`,
  ];
}

/** The workflows by their paths, and the next steps. It writes nothing. */
export function planWorkflows({ app, platform, environment, config, source }: Project): {
  files: [string, string][];
  next: (string | false)[];
} {
  const directory = dirname(config);
  const root = repositoryRoot(directory);
  if (/[\p{Cc}\p{Zl}\p{Zp}]/u.test(relative(root, config))) {
    const message = `A workflow cannot name ${JSON.stringify(relative(root, config))}, which has a control character.`;
    throw invalid("usage", message, "Rename it, and run `cutover init` again.");
  }
  const folder = join(root, ".github/workflows");
  const place = {
    directory: relative(root, directory),
    file: CONFIG_FILE_NAMES.includes(basename(config)) ? null : basename(config),
  };
  const image = imageIn(source);
  const settings: WorkflowSettings = {
    ...{ platform, environment, ...place },
    label: chooseLabel(folder, app, place),
    installer: findInstaller(root, directory),
    image: image === null ? null : { name: image, isBuilt: existsSync(join(directory, "Dockerfile")) },
    hasService: hasServiceIn(source),
    secrets: secretsIn(source),
  };
  const prefix = settings.label === null ? "cutover" : `cutover-${settings.label}`;
  return {
    files: WORKFLOWS.map((kind) => [join(folder, `${prefix}-${kind}.yml`), renderWorkflow(kind, settings)]),
    next: advice(settings, source),
  };
}
