// A stack's recorded state, and what follows from it. Its secrets stay encrypted unless they are asked for.
import { existsSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import * as z from "zod";
import type { StackContents, StackOutputs } from "../contracts/engine.js";
import { CutoverError } from "../contracts/errors.js";
import type { Json, JsonObject } from "../contracts/json.js";
import { parseJson } from "../system/attempts.js";
import { registerSecret } from "../system/secrets.js";
import { unreadable } from "./cli-output.js";
import type { Stack } from "./stack.js";
import { filesInStore } from "./state-files.js";
import type { EngineSettings } from "./workspace.js";

/** Pulumi's tag for a special value, and the one that means "secret". */
export const SIGNATURE = "4dabf18193072939515e22adb298388d";
export const SECRET = "1b47061264138c4ac30d75fd1eb44270";

const resource = z.object({
  urn: z.string(),
  type: z.string(),
  id: z.string().optional(),
  custom: z.boolean().optional(),
  external: z.boolean().optional(),
  retainOnDelete: z.boolean().optional(),
  protect: z.boolean().optional(),
  delete: z.boolean().optional(),
  inputs: z.unknown().optional(),
  outputs: z.unknown().optional(),
});

const providerState = z.object({ salt: z.string(), url: z.string(), encryptedkey: z.string() }).partial();

const deployment = z.object({
  resources: z.array(resource).default([]),
  pending_operations: z.array(z.object({ type: z.string(), resource })).default([]),
  secrets_providers: z.object({ type: z.string(), state: providerState.nullish() }).nullish(),
});

export type StackState = z.output<typeof deployment>;

const orEmpty = z.preprocess((value) => value ?? {}, deployment);
const checkpointFile = z
  .object({ checkpoint: z.object({ latest: orEmpty }) })
  .transform((file) => file.checkpoint.latest);
const exportedFile = z.object({ deployment: orEmpty }).transform((file) => file.deployment);

/** Null for text that is not a whole state file. */
function parseCheckpoint(text: string): StackState | null {
  return checkpointFile.safeParse(parseJson(text)).data ?? null;
}

export function settingsFile({ workspace, name }: Stack): string {
  return join(workspace.launch.cwd, `Pulumi.${name}.yaml`);
}

/** Asks the CLI. Null if there is no such stack. */
async function exportState(stack: Stack, { decrypt = false } = {}): Promise<StackState | null> {
  const folder = stack.workspace.backend?.folder;
  // The CLI would fail on a missing folder, and write to an empty one.
  if (folder && !existsSync(join(folder, ".pulumi"))) return null;
  const reply = await stack.attempt(["stack", "export", ...(decrypt ? ["--show-secrets"] : [])]);
  if (reply.fault === "no-such-stack") return null;
  const state = exportedFile.safeParse(parseJson(stack.expect("read", reply).stdout)).data;
  if (state) return state;
  throw unreadable(`exported the stack ${stack.name}`);
}

/** Null if there is no such stack. We read the state file directly if we can, and ask the CLI if we do not find it. */
export async function readState(stack: Stack): Promise<StackState | null> {
  const { files, project } = stack.workspace;
  const text = await files?.read(`stacks/${project}/${stack.name}.json`);
  return (text ? parseCheckpoint(text) : null) ?? exportState(stack);
}

/**
 * Like `readState`, and readies the stack for an operation. The CLI takes the secrets provider from a settings file that
 * a new runner lacks, and without it would move the stack to a new passphrase key.
 */
export async function openStack(stack: Stack): Promise<StackState | null> {
  const state = await readState(stack);
  if (state === null) return null;
  const { turn } = stack.workspace;
  const { type, state: recorded } = state.secrets_providers ?? {};
  const settings = {
    encryptionsalt: recorded?.salt,
    secretsprovider: type === undefined ? turn.settings.secretsProvider : type === "cloud" ? recorded?.url : undefined,
    encryptedkey: recorded?.encryptedkey,
  };
  writeFileSync(settingsFile(stack), JSON.stringify(settings));
  return state;
}

export function plainTexts(value: unknown): string[] {
  if (typeof value === "string") return [value];
  if (typeof value !== "object" || value === null) return [];
  const { [SIGNATURE]: kind, ...fields } = value as Record<string, unknown>;
  return kind === SECRET ? [] : Object.values(fields).flatMap(plainTexts);
}

/** What a destroy of the stack would delete. */
export function contentsOf(state: StackState | null): StackContents {
  const resources = state?.resources ?? [];
  const deleted = resources.filter(
    ({ custom, external, retainOnDelete, type }) =>
      custom && !external && !retainOnDelete && !type.startsWith("pulumi:providers:"),
  );
  const roots = resources.filter(({ type }) => type === "pulumi:pulumi:Stack");
  return {
    ids: [...new Set(deleted.flatMap(({ id }) => (id ? [id] : [])))],
    texts: [...new Set([...deleted, ...roots].flatMap(({ outputs }) => plainTexts(outputs)))],
  };
}

/** Reads a stack's contents without starting Pulumi. Null if the backend is outside our store, or we cannot parse the state. */
export async function contentsInStore({ backend, app }: EngineSettings, name: string): Promise<StackContents | null> {
  if (!backend.files) return null;
  const files = filesInStore(backend.files);
  const text = await files.read(`stacks/${app}/${name}.json`);
  if (text !== null) {
    const state = parseCheckpoint(text);
    return state && contentsOf(state);
  }
  // Pulumi, run by hand, may have compressed the state file.
  const isKeptOtherwise = (await files.list("stacks")).some(
    (path) => path.includes(`/${name}.json`) && /\.json(\.gz|\.zst)?$/.test(path),
  );
  return isKeptOtherwise ? null : contentsOf(null);
}

function outputsIn(state: StackState | null, stack: Stack): JsonObject {
  if (state === null) {
    const hint = "Check its name, and the backend that holds it.";
    throw new CutoverError("stack-not-found", `There is no Pulumi stack ${stack.qualifiedName}.`, { hint });
  }
  const root = state.resources.find((resource) => resource.type === "pulumi:pulumi:Stack" && !resource.delete);
  return (root?.outputs ?? {}) as JsonObject;
}

function reveal(value: Json, isSecret: boolean): Json {
  if (typeof value === "string" && isSecret) registerSecret(value);
  if (typeof value !== "object" || value === null) return value;
  if (Array.isArray(value)) return value.map((item) => reveal(item, isSecret));
  if (value[SIGNATURE] === SECRET) return reveal(JSON.parse(value.plaintext as string) as Json, true);
  return Object.fromEntries(Object.entries(value).map(([key, item]) => [key, reveal(item ?? null, isSecret)]));
}

/**
 * Reads the outputs from the state, because `pulumi stack output` does not say which nested values are secret. It decrypts
 * only if there is a secret, so that a stack without one needs no passphrase.
 */
export async function storedOutputs(stack: Stack, state?: StackState | null): Promise<StackOutputs> {
  const values = outputsIn(state ?? (await readState(stack)), stack);
  if (!JSON.stringify(values).includes(`"${SIGNATURE}":"${SECRET}"`)) return { values, hasSecrets: false };
  const decrypted = outputsIn(await exportState(stack, { decrypt: true }), stack);
  return { values: reveal(decrypted, false) as JsonObject, hasSecrets: true };
}
