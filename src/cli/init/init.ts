// `cutover init`: writes what is missing, and overwrites nothing.
import { existsSync, lstatSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { basename, dirname, join, relative, resolve } from "node:path";
import { CutoverError, codeOf, invalid, messageOf } from "../../contracts/errors.js";
import { CONFIG_FILE_NAMES } from "../../system/paths.js";
import type { Flags, InitPlatform, InitResult } from "../invocation.js";
import { cloudConfig } from "./cloud-config.js";
import { localConfig, SERVER_FILE, SERVER_SOURCE } from "./local-config.js";
import { appName, freePort, guessEnvironment, guessPlatform, isValidName, repositoryRoot } from "./project.js";
import { workflows } from "./workflows.js";

const CREDENTIALS = {
  local: [],
  digitalocean: ["Set DIGITALOCEAN_TOKEN, and choose the region and size in the config."],
  ec2: ["Have AWS credentials at hand, and choose the region and instance type in the config."],
};

/** False if something is there already. */
function create(path: string, content: string): boolean {
  try {
    mkdirSync(dirname(path), { recursive: true });
    writeFileSync(path, content, { flag: "wx" });
    return true;
  } catch (cause) {
    if (codeOf(cause) === "EEXIST" && existsSync(dirname(path)) && !lstatSync(dirname(path)).isFile()) return false;
    const hint = "Make the folder writable, and run `cutover init` again.";
    throw new CutoverError("init-unwritable", `${path} could not be written: ${messageOf(cause)}`, { hint, cause });
  }
}

function configPath(given: string | undefined, cwd: string): string {
  if (given !== undefined) return resolve(cwd, given);
  return CONFIG_FILE_NAMES.map((name) => join(cwd, name)).find(existsSync) ?? join(cwd, "orchestrator.config.ts");
}

async function newConfig(platform: InitPlatform, app: string, environment: string): Promise<string> {
  return platform === "local"
    ? localConfig(app, environment, await freePort())
    : cloudConfig(platform, app, environment);
}

export async function init(
  flags: Flags,
  cwd: string,
): Promise<Pick<InitResult, "app" | "files" | "next" | "warnings">> {
  if (flags.env !== undefined && !isValidName(flags.env)) {
    throw invalid(
      "usage",
      "An environment's name is 1 to 40 letters, digits, dots, dashes and underscores.",
      "Give --env a name such as production.",
    );
  }
  const config = configPath(flags.config, cwd);
  if (!/\.m?[jt]s$/.test(config)) {
    throw invalid(
      "usage",
      `${config} cannot be a config.`,
      "Give --config a file that ends in .ts, .mts, .js or .mjs.",
    );
  }
  const directory = dirname(config);
  const existing = existsSync(config) ? readFileSync(config, "utf8") : null;
  const platform = flags.platform ?? guessPlatform(existing ?? "");
  const environment =
    flags.env ?? (existing === null ? (platform === "local" ? "dev" : "production") : guessEnvironment(existing));
  const app = appName(directory);

  const wanted = new Map<string, string>();
  if (existing === null ? platform === "local" : existing.includes(SERVER_FILE))
    wanted.set(join(directory, SERVER_FILE), SERVER_SOURCE);
  wanted.set(config, existing ?? (await newConfig(platform, app, environment)));
  if (flags.ci) {
    const root = repositoryRoot(directory);
    const file = CONFIG_FILE_NAMES.includes(basename(config)) ? null : basename(config);
    for (const [name, content] of Object.entries(
      workflows({ platform, environment, directory: relative(root, directory), file }),
    )) {
      wanted.set(join(root, ".github/workflows", name), content);
    }
  }
  const files = [...wanted].map(([path, content]) => ({ path: relative(cwd, path), written: create(path, content) }));

  const warnings = [
    existing !== null && flags.platform && `${basename(config)} exists and was kept, so --platform did not change it.`,
    flags.ci &&
      platform === "local" &&
      "A local environment ends with the runner. Add a cloud environment before you use the workflows.",
  ];
  const next = [
    ...(existing === null ? CREDENTIALS[platform] : []),
    flags.ci && "Give the repository the variables and secrets that the workflows name under `env`.",
    "Run `cutover deploy v1` to release a version.",
  ];
  const sentences = (list: unknown[]): string[] => list.filter((item) => typeof item === "string");
  return { app: existing === null ? app : null, files, next: sentences(next), warnings: sentences(warnings) };
}
