// Gives a stack its config, in the settings file in our temporary folder. Pulumi encrypts each secret, from its standard input.
import { existsSync, writeFileSync } from "node:fs";
import type { Json, JsonObject } from "../contracts/json.js";
import { revealsSecret } from "../system/secrets.js";
import { assertNoPlaceholder } from "../system/unset-secrets.js";
import { settingsFile } from "./stack-state.js";
import type { Stack } from "./stack.js";
import { asYaml, readYaml } from "./yaml.js";

type Settings = { config?: JsonObject | null };

/** Whether the value holds a secret, or one of the texts that are to be kept like one. */
export function isConfidential(value: Json | undefined, texts: string[]): boolean {
  if (typeof value === "string") return revealsSecret(value) || texts.some((text) => value.includes(text));
  if (typeof value !== "object" || value === null) return false;
  return Object.entries(value).some((entry) => entry.some((part) => isConfidential(part, texts)));
}

function asText(value: Json): string {
  return typeof value === "string" ? value : JSON.stringify(value);
}

/** An object with a null or a `secure` key is written as JSON text, because Pulumi would drop the one and decrypt the other. */
function plainForm(value: Json): Json {
  return typeof value === "object" && !/null|"secure"/.test(asText(value)) ? value : asText(value);
}

/** A key's entry in Pulumi.yaml. Anything but an object there is short for its default. */
function declarationOf(entry: unknown): JsonObject {
  const isObject = typeof entry === "object" && entry !== null && !Array.isArray(entry);
  return isObject ? (entry as JsonObject) : { default: entry as Json | undefined };
}

async function readSettings(stack: Stack): Promise<Settings> {
  const file = settingsFile(stack);
  return (existsSync(file) ? ((await readYaml(file)) as Settings | null) : null) ?? {};
}

async function encrypt(stack: Stack, value: Json): Promise<Json | undefined> {
  const key = "cutover:encrypting";
  // The CLI drops one line ending.
  const reply = await stack.call(["config", "set", "--secret", key], { input: `${asText(value)}\n` });
  stack.expect("configure", reply);
  return (await readSettings(stack)).config?.[key];
}

/** Call it once the stack is created or opened. */
export async function configure(stack: Stack, given: JsonObject, confidential: string[]): Promise<void> {
  const { project: app, projectFile } = stack.workspace;
  const { name = app, declared = {} } = projectFile ?? {};
  assertNoPlaceholder("A stack's config", given);
  const config: JsonObject = {};
  // Pulumi gives the project's defaults under the app's name, but its program may ask for them under its own.
  for (const [key, entry] of Object.entries(name === app ? {} : declared)) {
    const value = declarationOf(entry).default ?? declarationOf(entry).value ?? null;
    if (value !== null && !key.includes(":")) config[`${name}:${key}`] = plainForm(value);
  }
  const encrypted = new Map<string, Json | undefined>();
  for (const [written, value] of Object.entries(given)) {
    if (value === undefined || value === null) continue;
    const key = written.startsWith(`${name}:`) ? written.slice(name.length + 1) : written;
    const text = asText(value);
    const isSecret = isConfidential(value, confidential) || declarationOf(declared[key]).secret === true;
    if (isSecret && !encrypted.has(text)) encrypted.set(text, await encrypt(stack, value));
    for (const full of key.includes(":") ? [key] : [`${app}:${key}`, `${name}:${key}`])
      config[full] = isSecret ? encrypted.get(text) : plainForm(value);
  }
  writeFileSync(settingsFile(stack), asYaml({ ...(await readSettings(stack)), config }));
}
