// Finds the passphrase: in a directory store's key file, or else in the variables that Pulumi itself reads.
import { randomBytes } from "node:crypto";
import { readFile } from "node:fs/promises";
import type { StateConfig } from "../contracts/config.js";
import { invalid, messageOf, type CutoverError } from "../contracts/errors.js";
import type { Store } from "../contracts/store.js";
import { registerSecret } from "../system/secrets.js";
import { KEY_FILE, PULUMI_PREFIX } from "./stores/storage.js";

const VARIABLES = "PULUMI_CONFIG_PASSPHRASE or PULUMI_CONFIG_PASSPHRASE_FILE";
const IF_LOST =
  "If the passphrase is lost for good, set state to a new place (and on a cloud, the platform's address to the present IP), then run `cutover adopt`.";
const IF_COPIED =
  "If the bucket was copied by hand from a directory with a key file, delete the copy and run `cutover state move` beside that directory.";

export interface Passphrase {
  value: string;
  /** The variable or the file that the passphrase came from, for messages. */
  source: string;
}

function found(value: string, source: string): Passphrase {
  registerSecret(value);
  return { value, source };
}

export async function fromEnvironment(): Promise<Passphrase | null> {
  // Pulumi accepts an empty passphrase. In CI that is usually a secret that was never defined, so it counts as none.
  const { PULUMI_CONFIG_PASSPHRASE: value, PULUMI_CONFIG_PASSPHRASE_FILE: file } = process.env;
  if (value) return found(value, "PULUMI_CONFIG_PASSPHRASE");
  if (!file) return null;
  const unusable = (what: string): CutoverError =>
    invalid("passphrase-missing", `PULUMI_CONFIG_PASSPHRASE_FILE ${what}.`, "Point it at a file with the passphrase.");
  const text = await readFile(file, "utf8").catch((error: unknown) => {
    throw unusable(`cannot be read (${messageOf(error)})`);
  });
  // This trims as Pulumi does. Unlike trim(), Go's TrimSpace keeps a byte order mark.
  const trimmed = text.replace(/^\p{White_Space}+|\p{White_Space}+$/gu, "");
  if (trimmed === "") throw unusable(`names ${file}, which is empty`);
  return found(trimmed, file);
}

export async function fromKeyFile(store: Store): Promise<Passphrase | null> {
  const stored = await store.read(KEY_FILE);
  if (!stored) return null;
  const file = `${store.location}/${KEY_FILE}`;
  if (stored.body.trim() !== "") return found(stored.body.trim(), file);
  throw invalid("passphrase-missing", `The key file ${file} is empty.`, `Restore it from a backup. ${IF_LOST}`);
}

export async function findPassphrase(store: Store, state: StateConfig): Promise<Passphrase | null> {
  return (state.kind === "directory" ? await fromKeyFile(store) : null) ?? fromEnvironment();
}

export function missingPassphrase(store: Store, state: StateConfig, { wasSetUp }: { wasSetUp: boolean }): CutoverError {
  if (!wasSetUp) {
    const message = `The store ${store.location} needs a passphrase to encrypt secrets with, and none is set.`;
    const hint = `Set ${VARIABLES}, the same on every runner, or set pulumi.secretsProvider in the config. If the environment was deployed from another store, first bring that here with \`cutover state move\`.`;
    return invalid("passphrase-missing", message, hint);
  }
  const message = "This environment was set up with a passphrase, and none is set";
  if (state.kind !== "directory")
    return invalid("passphrase-missing", `${message}.`, `Set ${VARIABLES}. ${IF_COPIED} ${IF_LOST}`);
  return invalid(
    "passphrase-missing",
    `${message}, nor is there a key file at ${store.location}/${KEY_FILE}.`,
    `Restore the key file, or set ${VARIABLES}. ${IF_LOST}`,
  );
}

export function wrongPassphrase({ source }: Passphrase, state: StateConfig, verifier: string): CutoverError {
  const ifCopied = state.kind === "directory" ? "" : ` ${IF_COPIED}`;
  return invalid(
    "passphrase-wrong",
    `The passphrase in ${source} is not the one that this environment was set up with.`,
    `Use the original one.${ifCopied} ${IF_LOST} An environment that has no stacks takes a new one once ${verifier} is deleted.`,
  );
}

export function keyFileCannotMove({ source }: Passphrase): CutoverError {
  return invalid(
    "passphrase-missing",
    `The key file ${source} must not enter a bucket, and no passphrase is set to take its place.`,
    `Choose one, and set ${VARIABLES} to it here and on every runner.`,
  );
}

/**
 * Writes a random passphrase to the key file and returns it. If another process wrote the file first, returns that
 * one's passphrase.
 */
export async function makeKeyFile(store: Store, state: StateConfig, readOnly: boolean): Promise<string> {
  const stacks = await store.list(`${PULUMI_PREFIX}.pulumi/stacks/`);
  if (stacks.some((key) => /\.json(\.gz)?$/.test(key))) throw missingPassphrase(store, state, { wasSetUp: true });
  const { value } = found(randomBytes(32).toString("base64url"), KEY_FILE);
  if (readOnly || (await store.create(KEY_FILE, `${value}\n`))) return value;
  return (await fromKeyFile(store))?.value ?? makeKeyFile(store, state, readOnly);
}
