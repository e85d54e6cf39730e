// A Pulumi project on one backend: where the CLI runs, and with which variables.
import { randomBytes } from "node:crypto";
import { existsSync, mkdirSync, mkdtempSync, writeFileSync } from "node:fs";
import { delimiter, dirname, join, resolve } from "node:path";
import { pathToFileURL } from "node:url";
import type { StackReference } from "../contracts/engine.js";
import { assertNoPlaceholder } from "../system/unset-secrets.js";
import { locateBackend, type BackendLocation } from "./backend-url.js";
import type { Launch } from "./protocol.js";
import { shimFolder } from "./scratch.js";
import type { Session } from "./session.js";
import { filesInFolder, filesInStore, type StateFiles } from "./state-files.js";
import { inheritedVariables } from "./variables.js";

export interface Workspace {
  session: Session;
  project: string;
  launch: Launch;
  /** Null for the backend that the user is logged in to. */
  backend: BackendLocation | null;
  /** Null where they are out of our reach. */
  files: StateFiles | null;
  /** Goes in front of a stack's short name. */
  qualifier: string;
  mayRepair: boolean;
}

function configDirectory({ settings }: Session): string {
  return dirname(resolve(settings.configFile));
}

function prepare(session: Session, project: string, variables: Record<string, string>): Launch {
  const { command } = session.cli;
  const cwd = mkdtempSync(join(session.scratch, "project-"));
  // Plugins run in `main`, so relative paths in a program mean what its author expects.
  const main = existsSync(configDirectory(session)) ? configDirectory(session) : undefined;
  writeFileSync(join(cwd, "Pulumi.yaml"), JSON.stringify({ name: project, runtime: "nodejs", main }));
  const PATH = [shimFolder(session.scratch), variables.PATH, dirname(command)].filter(Boolean).join(delimiter);
  return { command, cwd, env: { ...variables, PATH } };
}

function withPassphrase(variables: Record<string, string>, passphrase: string | null): Record<string, string> {
  if (passphrase === null) return variables;
  const others = Object.entries(variables).filter(([name]) => name !== "PULUMI_CONFIG_PASSPHRASE_FILE");
  return { ...Object.fromEntries(others), PULUMI_CONFIG_PASSPHRASE: passphrase };
}

/** The environment's own stacks. */
export async function ownWorkspace(session: Session): Promise<Workspace> {
  const { app, org, keyring, backend: given } = session.settings;
  const backend = locateBackend(given.url(session.cli.version), configDirectory(session));
  const inherited = inheritedVariables({ ownBackend: given.files !== null });
  const variables = { ...inherited, ...given.env, PULUMI_BACKEND_URL: backend.url };
  return {
    session,
    project: app,
    launch: prepare(session, app, withPassphrase(variables, await keyring.passphrase())),
    backend,
    files: backend.folder === null ? given.files && filesInStore(given.files) : filesInFolder(backend.folder),
    // Self-managed backends have no organisations.
    qualifier: backend.isService && org ? `${org}/${app}/` : "",
    mayRepair: session.claimed,
  };
}

/** An empty backend in the temporary folder, for trying things out. */
export function throwawayWorkspace(session: Session): Workspace {
  const { app, backend: own } = session.settings;
  const folder = mkdtempSync(join(session.scratch, "backend-"));
  const backend = locateBackend(pathToFileURL(folder).href, folder);
  const variables = { ...inheritedVariables({ ownBackend: true }), ...own.env, PULUMI_BACKEND_URL: backend.url };
  const launch = prepare(session, app, withPassphrase(variables, randomBytes(16).toString("hex")));
  return { session, project: app, launch, backend, files: null, qualifier: "", mayRepair: false };
}

/** Another project's stacks, with the user's own credentials and not the store's. */
export function foreignWorkspace(session: Session, { ref, backend: url, passphrase }: StackReference): Workspace {
  assertNoPlaceholder(`The reference to ${ref}`, [url, passphrase]);
  const [org = "", project = ""] = ref.split("/");
  const backend = url === undefined ? null : locateBackend(url, configDirectory(session));
  const variables = { ...inheritedVariables(), ...(backend && { PULUMI_BACKEND_URL: backend.url }) };
  const launch = prepare(session, project, withPassphrase(variables, passphrase ?? null));
  return { session, project, launch, backend, files: null, qualifier: `${org}/${project}/`, mayRepair: false };
}

/** The CLI refuses a file:// backend whose folder is missing. */
export function createBackendFolder({ backend }: Workspace): void {
  if (backend?.folder) mkdirSync(backend.folder, { recursive: true, mode: 0o700 });
}
