// Has Pulumi's secrets provider encrypt a key, as a secret in a stack's settings file. That file is the wrapped key.
import { readFileSync, writeFileSync } from "node:fs";
import { expectSuccess } from "./cli-output.js";
import { settingsFile } from "./stack-state.js";
import { Stack } from "./stack.js";
import { ownWorkspace, throwawayWorkspace, type Turn } from "./workspace.js";

const SETTING = "cutover:key";

/** Pulumi Cloud has one encryption key for each stack. So we keep an empty stack there, to be able to unwrap later. */
async function lastingStack(turn: Turn): Promise<Stack> {
  return new Stack(await ownWorkspace(turn), `${turn.settings.environment}-sealing-key`);
}

async function throwawayStack(turn: Turn, secretsProvider?: string): Promise<Stack> {
  const stack = new Stack(throwawayWorkspace(turn), "sealing-key");
  await stack.create(secretsProvider);
  return stack;
}

export async function wrapKey(turn: Turn, key: string): Promise<string> {
  const { secretsProvider } = turn.settings;
  const isService = secretsProvider === "default";
  const stack = isService ? await lastingStack(turn) : await throwawayStack(turn, secretsProvider);
  if (isService) await stack.create(secretsProvider);
  const reply = await stack.call(["config", "set", "--secret", SETTING], { input: key });
  expectSuccess("encrypt a key with the secrets provider", reply);
  return readFileSync(settingsFile(stack), "utf8");
}

/** Uses the secrets provider that wrapped the key, even if the config names another today. */
export async function unwrapKey(turn: Turn, wrapped: string): Promise<string> {
  const stack = /^encryptedkey:/m.test(wrapped) ? await throwawayStack(turn) : await lastingStack(turn);
  writeFileSync(settingsFile(stack), wrapped);
  const reply = await stack.call(["config", "get", SETTING]);
  expectSuccess("decrypt a key with the secrets provider", reply);
  return reply.stdout.trim();
}
