// Checks the environment's passphrase against a verifier in the store, and provides the keys for digests and for
// sealing.
import { createHmac, randomBytes, scrypt, type ScryptOptions } from "node:crypto";
import { promisify } from "node:util";
import type { EnvironmentConfig, PulumiConfig, StateConfig } from "../contracts/config.js";
import type { KeyWrapper } from "../contracts/engine.js";
import { CutoverError, invalid } from "../contracts/errors.js";
import type { Keyring, Store } from "../contracts/store.js";
import { registerSecret } from "../system/secrets.js";
import { decrypt, encrypt, keyNameOf } from "./cipher.js";
import { DataKeys } from "./data-keys.js";
import { findPassphrase, fromEnvironment, fromKeyFile, makeKeyFile, type Passphrase } from "./passphrase.js";
import { keyFileCannotMove, missingPassphrase, wrongPassphrase } from "./passphrase.js";
import { KEY_FILE } from "./stores/storage.js";
import { parseObject } from "./write.js";

const RECORD_KEY = "keyring";
const FORMAT = 1;
const SCRYPT = { N: 2 ** 15, r: 8, p: 1, maxmem: 2 ** 26 };

interface Verifier {
  salt: string;
  verifier: string;
}

/**
 * The stored keyring: a verifier of the passphrase, or just a digest key if there is no passphrase. The third form
 * arises when `state move` replaces a key file with a passphrase. The keys that came from the file stay in use, and
 * `wrapped.keys` holds them encrypted with the new passphrase.
 */
type KeyRecord = Verifier | { digestKey: string } | { wrapped: Verifier & { keys: string } };

interface Keys {
  passphrase: string | null;
  digestKey: string;
  /** Null if there is no passphrase. The digest key is then stored unencrypted, so sealing uses a data key instead. */
  sealing: { salt: string; key: Buffer } | null;
}

interface KeyringOptions {
  store: Store;
  config: Pick<EnvironmentConfig, "state" | "pulumi">;
  /** If true, nothing is written to the store, and a throwaway key is used if there is no key yet. */
  readOnly: boolean;
  /** This is a function because the engine, which wraps keys, can only be made after the keyring. */
  wrapper: () => KeyWrapper;
}

type Source = Pick<KeyringOptions, "store" | "config">;

const randomKey = (): string => randomBytes(32).toString("hex");

function hasOtherProvider({ secretsProvider = "passphrase", backend = "" }: PulumiConfig): boolean {
  // "default" is the service's own provider on Pulumi Cloud, and the passphrase everywhere else.
  return secretsProvider === "default" ? /^https?:/.test(backend) : secretsProvider !== "passphrase";
}

/** Derives three keys from one run of scrypt. None reveals another, and adding a fourth would not change them. */
async function derive(passphrase: string, salt: string): Promise<{ verifier: string; digestKey: string; key: Buffer }> {
  const bytes = await promisify<string, string, number, ScryptOptions, Buffer>(scrypt)(passphrase, salt, 96, SCRYPT);
  return { verifier: bytes.toString("hex", 0, 32), digestKey: bytes.toString("hex", 32, 64), key: bytes.subarray(64) };
}

async function readRecord(store: Store): Promise<KeyRecord | null> {
  const stored = await store.read(RECORD_KEY);
  if (!stored) return null;
  const { format, salt, verifier, digestKey, wrapped } = parseObject(stored.body) ?? {};
  const inner = (wrapped ?? {}) as Record<string, unknown>;
  const isKey = (value: unknown): value is string => typeof value === "string" && /^[0-9a-f]{64}$/.test(value);
  if (format === FORMAT && isKey(salt) && isKey(verifier)) return { salt, verifier };
  if (format === FORMAT && isKey(digestKey)) return { digestKey };
  if (format === FORMAT && isKey(inner.salt) && isKey(inner.verifier) && typeof inner.keys === "string")
    return { wrapped: { salt: inner.salt, verifier: inner.verifier, keys: inner.keys } };
  const where = `${store.location}/${RECORD_KEY}`;
  if (typeof format === "number" && format > FORMAT) {
    throw new CutoverError("keyring-newer", `${where} was written by a newer cutover.`, { hint: "Upgrade cutover." });
  }
  throw new CutoverError("keyring-damaged", `${where} is damaged, so the passphrase cannot be checked.`, {
    hint: "Restore it, or delete it and run again with the right passphrase. The next deploy then replaces the machine even if nothing changed. After a `state move` from a key file, the right passphrase is the text of that file.",
  });
}

async function unlock({ store, config }: Source, record: KeyRecord, given: Passphrase | null): Promise<Keys> {
  if ("digestKey" in record) {
    if (hasOtherProvider(config.pulumi)) return { passphrase: null, digestKey: record.digestKey, sealing: null };
    const message = "This environment was set up with a secrets provider, and the config now names none.";
    throw invalid("secrets-provider-changed", message, "Put pulumi.secretsProvider back.");
  }
  if (!given) throw missingPassphrase(store, config.state, { wasSetUp: true });
  const { salt, verifier } = "wrapped" in record ? record.wrapped : record;
  const { digestKey, key, ...derived } = await derive(given.value, salt);
  if (derived.verifier !== verifier) throw wrongPassphrase(given, config.state, `${store.location}/${RECORD_KEY}`);
  return "wrapped" in record
    ? unwrap(record.wrapped.keys, key)
    : { passphrase: given.value, digestKey, sealing: { salt, key } };
}

function unwrap(sealed: string, wrappingKey: Buffer): Keys {
  const text = decrypt(sealed, wrappingKey);
  const { passphrase, digestKey, salt, key } = JSON.parse(text) as Record<
    "passphrase" | "digestKey" | "salt" | "key",
    string
  >;
  registerSecret(passphrase);
  return { passphrase, digestKey, sealing: { salt, key: Buffer.from(key, "hex") } };
}

async function wrap({ passphrase, digestKey, sealing }: Keys, { value }: Passphrase): Promise<KeyRecord> {
  const salt = randomKey();
  const { verifier, key } = await derive(value, salt);
  const text = JSON.stringify({ passphrase, digestKey, salt: sealing?.salt, key: sealing?.key.toString("hex") });
  return { wrapped: { salt, verifier, keys: encrypt(text, { kind: "passphrase", id: salt }, key) } };
}

function encodeRecord(record: KeyRecord): string {
  return `${JSON.stringify({ format: FORMAT, ...record })}\n`;
}

async function makeKeys(options: Source & { readOnly: boolean }, given: Passphrase | null): Promise<[KeyRecord, Keys]> {
  const { store, config, readOnly } = options;
  if (!given && hasOtherProvider(config.pulumi)) {
    const digestKey = randomKey();
    return [{ digestKey }, { passphrase: null, digestKey, sealing: null }];
  }
  if (!given && config.state.kind !== "directory") throw missingPassphrase(store, config.state, { wasSetUp: false });
  const passphrase = given?.value ?? (await makeKeyFile(store, config.state, readOnly));
  const salt = randomKey();
  const { verifier, digestKey, key } = await derive(passphrase, salt);
  return [
    { salt, verifier },
    { passphrase, digestKey, sealing: { salt, key } },
  ];
}

async function loadKeys(options: KeyringOptions): Promise<Keys> {
  const { store, config, readOnly } = options;
  // The record is read first because it is written last: whoever sees it also sees the key file.
  const existing = await readRecord(store);
  const given = await findPassphrase(store, config.state);
  if (existing) return unlock(options, existing, given);
  const [record, keys] = await makeKeys(options, given);
  if (readOnly || (await store.create(RECORD_KEY, encodeRecord(record)))) return keys;
  return loadKeys(options);
}

/** Throws if the passphrase is missing or wrong. A store that has no keys yet passes. It writes nothing. */
export async function assertKeysOpen(store: Store, config: Source["config"]): Promise<void> {
  const record = await readRecord(store);
  if (record) await unlock({ store, config }, record, await findPassphrase(store, config.state));
}

export interface MovedKeys {
  /** The bodies to write to the new store, by their keys. Null means that the new store must not have that object. */
  objects: Record<typeof RECORD_KEY | typeof KEY_FILE, string | null>;
  wasKeyFileReplaced: boolean;
}

/**
 * Works out the keyring and the key file that the store at `to` needs in order to decrypt everything that this one can.
 * It writes nothing, and throws if the passphrase is missing or wrong.
 */
export async function keysForMove(store: Store, config: Source["config"], to: StateConfig): Promise<MovedKeys> {
  const record = await readRecord(store);
  const keyFile = config.state.kind === "directory" ? await fromKeyFile(store) : null;
  const given = await fromEnvironment();
  const keys = record && (await unlock({ store, config }, record, keyFile ?? given));
  const objects = { [RECORD_KEY]: record && encodeRecord(record), [KEY_FILE]: null };
  if (!keyFile || keys?.passphrase === null) return { objects, wasKeyFileReplaced: false };
  if (!given && to.kind !== "directory") throw keyFileCannotMove(keyFile);
  if (!given) return { objects: { ...objects, [KEY_FILE]: `${keyFile.value}\n` }, wasKeyFileReplaced: false };
  const inside = keys ?? (await makeKeys({ store, config, readOnly: true }, keyFile))[1];
  return { objects: { ...objects, [RECORD_KEY]: encodeRecord(await wrap(inside, given)) }, wasKeyFileReplaced: true };
}

/** The keyring reads the store only when it is first used. If that fails, the next use tries again. */
export function createKeyring(options: KeyringOptions): Keyring {
  let loading: Promise<Keys> | undefined;
  const keys = (): Promise<Keys> =>
    (loading ??= loadKeys(options).catch((error: unknown) => {
      loading = undefined;
      throw error;
    }));
  const { store, config, readOnly, wrapper } = options;
  const dataKeys = new DataKeys(store, wrapper, config.pulumi);

  /** Sealed text names its own salt, so it can be unsealed even after the keyring's record was lost or made again. */
  async function keyForSalt(salt: string): Promise<Buffer> {
    // Unsealing must write nothing, and `keys` writes the keyring's record where there is none.
    const known = loading || (await readRecord(store)) ? await keys() : null;
    if (known?.sealing?.salt === salt) return known.sealing.key;
    const passphrase = known?.passphrase ?? (await findPassphrase(store, config.state))?.value;
    if (passphrase === undefined) throw missingPassphrase(store, config.state, { wasSetUp: true });
    return (await derive(passphrase, salt)).key;
  }

  return {
    warm() {
      // `keys` would write the keyring's record where there is none. A fault is met again by the first real use.
      readRecord(store)
        .then((record) => record && keys())
        .catch(() => undefined);
    },
    async passphrase() {
      const { passphrase } = await keys();
      return hasOtherProvider(config.pulumi) ? null : passphrase;
    },
    async digest(text) {
      const { digestKey } = await keys();
      return createHmac("sha256", digestKey).update(text).digest("hex");
    },
    async seal(text, signal = new AbortController().signal) {
      const { sealing } = await keys();
      if (sealing) return encrypt(text, { kind: "passphrase", id: sealing.salt }, sealing.key);
      return encrypt(text, { kind: "provider", id: dataKeys.currentId }, await dataKeys.current(readOnly, signal));
    },
    async unseal(sealed, signal = new AbortController().signal) {
      const { kind, id } = keyNameOf(sealed);
      return decrypt(sealed, await (kind === "passphrase" ? keyForSalt(id) : dataKeys.named(id, signal)));
    },
  };
}
