// The environment's passphrase, checked against a verifier in the store, and the keys for digests and for sealing.
import { createHmac, randomBytes, scrypt, type ScryptOptions } from "node:crypto";
import { promisify } from "node:util";
import type { EnvironmentConfig, PulumiConfig } from "../contracts/config.js";
import type { KeyWrapper } from "../contracts/engine.js";
import { CutoverError, invalid } from "../contracts/errors.js";
import type { Keyring, Store } from "../contracts/store.js";
import { decrypt, encrypt, keyNameOf } from "./cipher.js";
import { DataKeys } from "./data-keys.js";
import { findPassphrase, makeKeyFile, missingPassphrase, wrongPassphrase, type Passphrase } from "./passphrase.js";
import { parseObject } from "./write.js";

const RECORD_KEY = "keyring";
const FORMAT = 1;
const SCRYPT = { N: 2 ** 15, r: 8, p: 1, maxmem: 2 ** 26 };

type KeyRecord = { salt: string; verifier: string } | { digestKey: string };

interface Keys {
  passphrase: string | null;
  digestKey: string;
  /** Null without a passphrase. The digest key then lies in the store in clear, so a data key seals. */
  sealing: { salt: string; key: Buffer } | null;
}

interface KeyringOptions {
  store: Store;
  config: Pick<EnvironmentConfig, "state" | "pulumi">;
  /** Writes nothing, and uses a throwaway key where there is none yet. */
  readOnly: boolean;
  /** A function, because the engine that does the wrapping needs the keyring first. */
  wrapper: () => KeyWrapper;
}

const randomKey = (): string => randomBytes(32).toString("hex");

function hasOtherProvider({ secretsProvider = "passphrase", backend = "" }: PulumiConfig): boolean {
  // "default" is the service's own provider on Pulumi Cloud, and the passphrase everywhere else.
  return secretsProvider === "default" ? /^https?:/.test(backend) : secretsProvider !== "passphrase";
}

/** Three keys from one run of scrypt. None reveals another, and adding a fourth would leave them as they are. */
async function derive(passphrase: string, salt: string): Promise<{ verifier: string; digestKey: string; key: Buffer }> {
  const bytes = await promisify<string, string, number, ScryptOptions, Buffer>(scrypt)(passphrase, salt, 96, SCRYPT);
  return { verifier: bytes.toString("hex", 0, 32), digestKey: bytes.toString("hex", 32, 64), key: bytes.subarray(64) };
}

async function readRecord(store: Store): Promise<KeyRecord | null> {
  const stored = await store.read(RECORD_KEY);
  if (!stored) return null;
  const { format, salt, verifier, digestKey } = parseObject(stored.body) ?? {};
  const isKey = (value: unknown): value is string => typeof value === "string" && /^[0-9a-f]{64}$/.test(value);
  if (format === FORMAT && isKey(salt) && isKey(verifier)) return { salt, verifier };
  if (format === FORMAT && isKey(digestKey)) return { digestKey };
  const where = `${store.location}/${RECORD_KEY}`;
  if (typeof format === "number" && format > FORMAT) {
    throw new CutoverError("keyring-newer", `${where} was written by a newer cutover.`, { hint: "Upgrade cutover." });
  }
  throw new CutoverError("keyring-damaged", `${where} is damaged, so the passphrase cannot be checked.`, {
    hint: "Restore it, or delete it and run again with the right passphrase. The next deploy then replaces the machine even if nothing changed.",
  });
}

async function unlock({ store, config }: KeyringOptions, record: KeyRecord, given: Passphrase | null): Promise<Keys> {
  if ("digestKey" in record) {
    if (hasOtherProvider(config.pulumi)) return { passphrase: null, digestKey: record.digestKey, sealing: null };
    const message = "This environment was set up with a secrets provider, and the config now names none.";
    throw invalid("secrets-provider-changed", message, "Put pulumi.secretsProvider back.");
  }
  if (!given) throw missingPassphrase(store, config.state, { wasSetUp: true });
  const { verifier, digestKey, key } = await derive(given.value, record.salt);
  if (verifier !== record.verifier) throw wrongPassphrase(given, `${store.location}/${RECORD_KEY}`);
  return { passphrase: given.value, digestKey, sealing: { salt: record.salt, key } };
}

async function invent(options: KeyringOptions, given: Passphrase | null): Promise<[KeyRecord, Keys]> {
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
  const [record, keys] = await invent(options, given);
  if (readOnly || (await store.create(RECORD_KEY, `${JSON.stringify({ format: FORMAT, ...record })}\n`))) return keys;
  return loadKeys(options);
}

/** Touches the store only when first used. A failure is not remembered. */
export function createKeyring(options: KeyringOptions): Keyring {
  let loading: Promise<Keys> | undefined;
  const keys = (): Promise<Keys> =>
    (loading ??= loadKeys(options).catch((error: unknown) => {
      loading = undefined;
      throw error;
    }));
  const { store, config, readOnly, wrapper } = options;
  const dataKeys = new DataKeys(store, wrapper, config.pulumi);

  /** Sealed text names its own salt, so it outlives a record that was lost or made anew. */
  async function keyForSalt(salt: string): Promise<Buffer> {
    // Unsealing must write nothing, and `keys` writes the keyring's record where there is none.
    const { sealing } = loading || (await readRecord(store)) ? await keys() : { sealing: null };
    if (sealing?.salt === salt) return sealing.key;
    const given = await findPassphrase(store, config.state);
    if (!given) throw missingPassphrase(store, config.state, { wasSetUp: true });
    return (await derive(given.value, salt)).key;
  }

  return {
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
