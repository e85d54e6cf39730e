// The engine's set-up: a Pulumi project on one backend, where the CLI runs, and with which variables.
import { randomBytes } from "node:crypto";
import { existsSync, mkdtempSync, writeFileSync } from "node:fs";
import { homedir } from "node:os";
import { delimiter, dirname, join, resolve } from "node:path";
import { pathToFileURL } from "node:url";
import type { ProjectPlace, StackReference } from "../contracts/engine.js";
import { invalid } from "../contracts/errors.js";
import type { Backend, Keyring } from "../contracts/store.js";
import { ifPossible } from "../system/attempts.js";
import { assertNoPlaceholder } from "../system/unset-secrets.js";
import type { Cli } from "./find-cli.js";
import { shimFolder } from "./host.js";
import type { Launch, OutputListener, Reply, Request } from "./protocol.js";
import type { ProjectFile } from "./project-file.js";
import { assertLoggedIn } from "./service-login.js";
import { filesInFolder, filesInStore, type StateFiles } from "./state-files.js";
import { inheritedVariables } from "./variables.js";
import { asYaml } from "./yaml.js";

export interface EngineSettings {
  /** The Pulumi project's name. */
  app: string;
  environment: string;
  configFile: string;
  /** Names this environment's store, so that its processes can be told from those of any other. */
  scope: string;
  backend: Backend;
  org?: string | undefined;
  secretsProvider?: string | undefined;
  keyring: Pick<Keyring, "passphrase">;
  /** Provider plugins that are Node scripts, by the plugin's name. */
  plugins: Record<string, string>;
  /** The user's project that a stack belongs to. Its providers run in that folder, even during a destroy. */
  projectOf?: (stack: string) => ProjectPlace | undefined;
  /** Gets what Pulumi and the programs print, masked. */
  onOutput: (line: string) => void;
}

/** What one operation gets to work with. Operations take turns, because there is one worker. */
export interface Turn {
  settings: EngineSettings;
  cli: Cli;
  scratch: string;
  /** Whether the lease is ours, which alone allows repairs. */
  claimed: boolean;
  ask: (request: Request, onOutput?: OutputListener) => Promise<Reply>;
  /** Has the worker import a program while it waits for the CLI. */
  preload: (program: string) => void;
}

const REMOTE = /^(https?|s3|gs|azblob|postgres):\/\/([^/?#@]*@)?([\w.-]+|\[[\da-f:]+\])(:\d+)?([/?][!-~]*)?$/i;
const STRAY_PERCENT = /%(?![\da-f]{2})/i;

interface BackendLocation {
  url: string;
  /** Set for a file:// backend. */
  folder: string | null;
  /** Pulumi Cloud, or a server like it. */
  isService: boolean;
}

/**
 * The CLI takes any URL that it cannot parse for Pulumi Cloud's, so none reaches it unchecked. A relative file:// path is
 * taken from `directory`: to the CLI, it would mean our temporary folder.
 */
export function locateBackend(url: string, directory: string): BackendLocation {
  const [, path, query = ""] = /^file:\/\/([^?]+)(\?[\w=&.-]*)?$/.exec(url) ?? [];
  if (path !== undefined) {
    const decoded = ifPossible(() => decodeURIComponent(path)) ?? path;
    const folder = resolve(directory, decoded.replace(/^~(?=\/|$)/, homedir()));
    return { url: pathToFileURL(folder).href + query, folder, isService: false };
  }
  if (REMOTE.test(url) && !/\s/.test(url) && !STRAY_PERCENT.test(url) && URL.canParse(url)) {
    return { url, folder: null, isService: /^http/i.test(url) };
  }
  throw invalid(
    "invalid-backend",
    `"${url.replace(/\/\/.*@/, "//…@")}" is not the URL of a Pulumi backend.`,
    "Start it with https://, s3://, gs://, azblob://, postgres:// or file://, and percent-encode special characters.",
  );
}

export interface Workspace {
  turn: Turn;
  project: string;
  /** Set where a user's project runs. */
  projectFile?: ProjectFile | undefined;
  launch: Launch;
  /** Null for the backend that the user is logged in to. */
  backend: BackendLocation | null;
  /** Null unless the backend is a local folder or lies inside our store. */
  files: StateFiles | null;
  /** Goes in front of a stack's short name. */
  qualifier: string;
  mayRepair: boolean;
}

export function configDirectory({ settings }: Pick<Turn, "settings">): string {
  return dirname(resolve(settings.configFile));
}

function prepare(turn: Turn, project: string, variables: Record<string, string>, file?: ProjectFile): Launch {
  const { command } = turn.cli;
  const cwd = mkdtempSync(join(turn.scratch, "project-"));
  // Plugins run in `main`, so relative paths in a program mean what its author expects.
  const main = existsSync(configDirectory(turn)) ? configDirectory(turn) : undefined;
  const settings = file ? { ...file.settings, config: file.declared } : { runtime: "nodejs", main };
  writeFileSync(join(cwd, "Pulumi.yaml"), asYaml({ name: project, ...settings }));
  const PATH = [shimFolder(turn.scratch), variables.PATH, dirname(command)].filter(Boolean).join(delimiter);
  return { command, cwd, env: { ...variables, ...file?.variables, PATH } };
}

function withPassphrase(variables: Record<string, string>, passphrase: string | null): Record<string, string> {
  if (passphrase === null) return variables;
  const others = Object.entries(variables).filter(([name]) => name !== "PULUMI_CONFIG_PASSPHRASE_FILE");
  return { ...Object.fromEntries(others), PULUMI_CONFIG_PASSPHRASE: passphrase };
}

/** The environment's own stacks. */
export async function ownWorkspace(turn: Turn, projectFile?: ProjectFile): Promise<Workspace> {
  const { app, org, keyring, backend: given } = turn.settings;
  const backend = locateBackend(given.url(turn.cli.version), configDirectory(turn));
  const inherited = inheritedVariables({ ownBackend: given.files !== null });
  const variables = { ...inherited, PULUMI_BACKEND_URL: backend.url };
  if (backend.isService && !org) assertLoggedIn(backend.url, variables);
  return {
    turn,
    project: app,
    projectFile,
    launch: prepare(turn, app, withPassphrase(variables, await keyring.passphrase()), projectFile),
    backend,
    files: backend.folder === null ? given.files && filesInStore(given.files) : filesInFolder(backend.folder),
    // Self-managed backends have no organisations.
    qualifier: backend.isService && org ? `${org}/${app}/` : "",
    mayRepair: turn.claimed,
  };
}

/** An empty backend in the temporary folder, for trying things out. */
export function throwawayWorkspace(turn: Turn, projectFile?: ProjectFile): Workspace {
  const { app } = turn.settings;
  const folder = mkdtempSync(join(turn.scratch, "backend-"));
  const backend = locateBackend(pathToFileURL(folder).href, folder);
  const variables = { ...inheritedVariables({ ownBackend: true }), PULUMI_BACKEND_URL: backend.url };
  const launch = prepare(turn, app, withPassphrase(variables, randomBytes(16).toString("hex")), projectFile);
  return { turn, project: app, projectFile, launch, backend, files: null, qualifier: "", mayRepair: false };
}

/** Another project's stacks, with the user's own credentials and not the store's. */
export function foreignWorkspace(turn: Turn, { ref, backend: url, passphrase }: StackReference): Workspace {
  assertNoPlaceholder(`The reference to ${ref}`, [url, passphrase]);
  const [org = "", project = ""] = ref.split("/");
  const backend = url === undefined ? null : locateBackend(url, configDirectory(turn));
  const variables = { ...inheritedVariables(), ...(backend && { PULUMI_BACKEND_URL: backend.url }) };
  const launch = prepare(turn, project, withPassphrase(variables, passphrase ?? null));
  return { turn, project, launch, backend, files: null, qualifier: `${org}/${project}/`, mayRepair: false };
}
