// Reads a stack's recorded state, with its secrets still encrypted unless they are asked for.
import { existsSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import * as z from "zod";
import { CutoverError } from "../contracts/errors.js";
import { succeeded } from "./failures.js";
import type { Stack } from "./stack.js";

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

function parse(schema: z.ZodType<StackState>, text: string): StackState | null {
  try {
    return schema.parse(JSON.parse(text));
  } catch {
    return null;
  }
}

/** Null for text that is not a whole state file. */
export function parseCheckpoint(text: string): StackState | null {
  return parse(checkpointFile, text);
}

export function settingsFile({ workspace, name }: Stack): string {
  return join(workspace.launch.cwd, `Pulumi.${name}.yaml`);
}

/** Asks the CLI. Null if there is no such stack. */
export async function exportState(stack: Stack, { decrypt = false } = {}): Promise<StackState | null> {
  const folder = stack.workspace.backend?.folder;
  // The CLI would fail on a missing folder, and write to an empty one.
  if (folder && !existsSync(join(folder, ".pulumi"))) return null;
  const reply = await stack.attempt(["stack", "export", ...(decrypt ? ["--show-secrets"] : [])]);
  if (!succeeded(reply) && /no stack named .* found/.test(reply.stderr)) return null;
  const state = parse(exportedFile, stack.expect("read", reply).stdout);
  if (state) return state;
  throw new CutoverError(
    "engine-failed",
    `Pulumi exported the stack ${stack.name} in a form that cutover cannot read.`,
  );
}

/** Null if there is no such stack. Its file saves a call to the CLI, but only the CLI may say that it is gone. */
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
  const { session } = stack.workspace;
  const { type, state: recorded } = state.secrets_providers ?? {};
  const settings = {
    encryptionsalt: recorded?.salt,
    secretsprovider:
      type === undefined ? session.settings.secretsProvider : type === "cloud" ? recorded?.url : undefined,
    encryptedkey: recorded?.encryptedkey,
  };
  writeFileSync(settingsFile(stack), JSON.stringify(settings));
  return state;
}
