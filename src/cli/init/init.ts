// `cutover init`: writes what is missing, by what it can tell from its surroundings, and overwrites nothing.
import { existsSync, lstatSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { createServer, type AddressInfo } from "node:net";
import { basename, dirname, join, relative, resolve } from "node:path";
import { codeOf, CutoverError, invalid, messageOf } from "../../contracts/errors.js";
import { ifPossible } from "../../system/attempts.js";
import { DOMAIN, DOMAIN_RULE, IMAGE, IMAGE_RULE, plainDomain } from "../../system/names.js";
import { CONFIG_FILE_NAMES } from "../../system/paths.js";
import { INIT_PLATFORMS, type Flags, type InitPlatform } from "../program.js";
import type { InitResult } from "../result.js";
import { cloudConfig, localConfig, SERVER_FILE, SERVER_SOURCE, serviceConfig, type ServiceChoice } from "./configs.js";
import { workflows } from "./workflows.js";

const USUAL_PORT = 8080;
const PORTS_TO_TRY = 20;

function isValidName(name: string): boolean {
  return /^[A-Za-z0-9][\w.-]{0,39}$/.test(name);
}

function packageName(directory: string): string {
  const read = (): string => readFileSync(join(directory, "package.json"), "utf8").trimStart();
  const name = ifPossible(() => (JSON.parse(read()) as { name?: unknown }).name);
  return typeof name === "string" ? name.replace(/^@.*\//, "") : "";
}

/** Lower-case letters, digits and dashes, which every cloud takes in names and tags. */
export function appName(directory: string): string {
  const slug = (text: string): string =>
    text
      .normalize("NFKD")
      .replace(/\p{M}/gu, "")
      .toLowerCase()
      .replace(/[^a-z0-9]+/g, "-")
      .replace(/^-/, "")
      .slice(0, 40)
      .replace(/-$/, "");
  return slug(packageName(directory)) || slug(basename(directory)) || "app";
}

function tryPort(port: number): Promise<number | null> {
  return new Promise((resolve) => {
    const server = createServer().once("error", () => resolve(null));
    server.listen(port, "127.0.0.1", () => {
      const taken = (server.address() as AddressInfo).port;
      server.close(() => resolve(taken));
    });
  });
}

/** Near 8080 if it can be, because the system hands its own picks out again. */
async function freePort(): Promise<number> {
  for (let port = USUAL_PORT; port < USUAL_PORT + PORTS_TO_TRY; port++) {
    if ((await tryPort(port)) !== null) return port;
  }
  return (await tryPort(0)) ?? USUAL_PORT;
}

/** GitHub reads workflows only at the top of the repository. */
function repositoryRoot(start: string): string {
  for (let directory = start; directory !== dirname(directory); directory = dirname(directory)) {
    if (existsSync(join(directory, ".git"))) return directory;
  }
  return start;
}

// An existing config is read as text: running it may need secrets that only the pipeline has.

function guessPlatform(source: string): InitPlatform {
  return INIT_PLATFORMS.findLast((platform) => new RegExp(`\\b${platform}\\(`).test(source)) ?? "local";
}

function guessEnvironment(source: string): string {
  if (/\bproduction["']?\s*:/.test(source)) return "production";
  return /\benvironments\s*:\s*\{\s*["']?([\w.-]+)/.exec(source)?.[1] ?? "production";
}

const CREDENTIALS = {
  local: [],
  digitalocean: [
    "Set DIGITALOCEAN_TOKEN, and choose the region and size in the config.",
    "Name an SSH key of the account in sshKeys, or DigitalOcean mails a root password for each machine.",
  ],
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

function chosenService(flags: Flags, platform: InitPlatform): ServiceChoice | null {
  const [image, domain] = [flags.image?.trim(), flags.domain && plainDomain(flags.domain)];
  const refuse = (message: string): CutoverError =>
    invalid(
      "usage",
      message,
      "For example: `cutover init --platform ec2 --image ghcr.io/acme/shop --domain shop.example.com`.",
    );
  if (image === undefined && domain === undefined) return null;
  if (image === undefined) throw refuse("--domain needs --image.");
  if (platform === "local") throw refuse("--image needs --platform digitalocean or --platform ec2.");
  if (!IMAGE.test(image)) throw refuse(`--image ${IMAGE_RULE}.`);
  if (domain !== undefined && !DOMAIN.test(domain)) throw refuse(`--domain ${DOMAIN_RULE}.`);
  return { image, domain };
}

async function newConfig(
  platform: InitPlatform,
  app: string,
  environment: string,
  service: ServiceChoice | null,
): Promise<string> {
  if (platform === "local") return localConfig(app, environment, await freePort());
  return service ? serviceConfig(platform, app, environment, service) : cloudConfig(platform, app, environment);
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
  const service = chosenService(flags, platform);

  const wanted = new Map<string, string>();
  if (existing === null ? platform === "local" : existing.includes(SERVER_FILE))
    wanted.set(join(directory, SERVER_FILE), SERVER_SOURCE);
  wanted.set(config, existing ?? (await newConfig(platform, app, environment, service)));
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
    existing !== null &&
      (service ?? flags.platform) &&
      `${basename(config)} exists and was kept, so --${service ? "image" : "platform"} did not change it.`,
    flags.ci &&
      platform === "local" &&
      "A local environment ends with the runner. Add a cloud environment before you use the workflows.",
  ];
  const next = [
    ...(existing === null ? CREDENTIALS[platform] : []),
    flags.ci && "Give the repository the variables and secrets that the workflows name under `env`.",
    service && existing === null && "Set service.port to the port that the image listens on.",
    `Run \`cutover deploy ${/:([^/@]+)$/.exec(service?.image.replace(/@.*/, "") ?? "")?.[1] ?? "v1"}\` to release a version.`,
  ];
  const sentences = (list: unknown[]): string[] => list.filter((item) => typeof item === "string");
  return { app: existing === null ? app : null, files, next: sentences(next), warnings: sentences(warnings) };
}
