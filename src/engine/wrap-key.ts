// Has Pulumi's secrets provider encrypt a key, as a secret in a stack's settings file. That file is the wrapped key.
import { readFileSync, writeFileSync } from "node:fs";
import { failureOf, succeeded } from "./failures.js";
import type { Session } from "./session.js";
import { settingsFile } from "./stack-state.js";
import { Stack } from "./stack.js";
import { ownWorkspace, throwawayWorkspace } from "./workspace.js";

const SETTING = "cutover:key";

/** Pulumi Cloud has a key for each stack, so there an empty stack has to last as long as what it wrapped. */
async function lastingStack(session: Session): Promise<Stack> {
  return new Stack(await ownWorkspace(session), `${session.settings.environment}-sealing-key`);
}

async function throwawayStack(session: Session, secretsProvider?: string): Promise<Stack> {
  const stack = new Stack(throwawayWorkspace(session), "sealing-key");
  await stack.create(secretsProvider);
  return stack;
}

export async function wrapKey(session: Session, key: string): Promise<string> {
  const { secretsProvider } = session.settings;
  const isService = secretsProvider === "default";
  const stack = isService ? await lastingStack(session) : await throwawayStack(session, secretsProvider);
  if (isService) await stack.create(secretsProvider);
  const reply = await stack.call(["config", "set", "--secret", SETTING], { input: key });
  if (!succeeded(reply)) throw failureOf("encrypt a key with the secrets provider", reply);
  return readFileSync(settingsFile(stack), "utf8");
}

/** Uses the provider that wrapped it, whichever the config names today. */
export async function unwrapKey(session: Session, wrapped: string): Promise<string> {
  const stack = /^encryptedkey:/m.test(wrapped) ? await throwawayStack(session) : await lastingStack(session);
  writeFileSync(settingsFile(stack), wrapped);
  const reply = await stack.call(["config", "get", SETTING]);
  if (!succeeded(reply)) throw failureOf("decrypt a key with the secrets provider", reply);
  return reply.stdout.trim();
}
