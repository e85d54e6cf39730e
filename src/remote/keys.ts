// The environment's SSH keys, which all follow from one sealed secret.
import { createHmac, createPrivateKey, createPublicKey, randomBytes } from "node:crypto";
import { formatPublicKey, PrivateExport } from "micro-key-producer/ssh.js";
import type { Archive, Keyring } from "../contracts/store.js";
import { registerSecret } from "../system/secrets.js";

const NAME = "ssh";
/** What comes before the seed in an Ed25519 private key (RFC 8410). */
const PKCS8_ED25519 = Buffer.from("302e020100300506032b657004220420", "hex");

export interface Vault {
  archive: Archive;
  keyring: Pick<Keyring, "seal" | "unseal">;
}

export interface KeyPair {
  /** "ssh-ed25519 AAAA…" */
  publicKey: string;
  privateKey: string;
}

/** Node works out the public key, for which the library's `getKeys` would first spend 60 ms on its tables. */
function pairFrom(seed: Buffer): KeyPair {
  const key = createPrivateKey({ key: Buffer.concat([PKCS8_ED25519, seed]), format: "der", type: "pkcs8" });
  const pubKey = Buffer.from(createPublicKey(key).export({ format: "jwk" }).x ?? "", "base64url");
  // The key is part of the user data, so its check bytes must not be random.
  const check = new Uint8Array(4);
  const privKey = { check1: check, check2: check, pubKey, privKey: Buffer.concat([seed, pubKey]), comment: "" };
  const privateKey = PrivateExport.encode({ keys: [{ pubKey: { pubKey }, privKey }] });
  return { publicKey: formatPublicKey(pubKey).trim(), privateKey };
}

export class Keys {
  private secret: string | null = null;
  private readonly derived = new Map<string, KeyPair>();

  constructor(
    private readonly vault: Vault,
    /** If true, nothing is written, and a throwaway secret is used if the store has none yet. */
    private readonly readOnly: boolean,
  ) {}

  /** Makes the secret, unless there is one. Only the run that holds the lease may call this. */
  async prepare(signal: AbortSignal): Promise<void> {
    if (await this.find(signal)) return;
    const { archive, keyring } = this.vault;
    const secret = randomBytes(32).toString("hex");
    registerSecret(secret);
    if (!this.readOnly) await archive.write("sealed", NAME, await keyring.seal(secret, signal));
    this.secret = secret;
  }

  /** The key that cutover logs in with. Null if the store has no secret. */
  client(signal: AbortSignal): Promise<KeyPair | null> {
    return this.derive("client", signal);
  }

  /** The host key that a release's machines boot with. It reveals nothing about the other keys. */
  firstContact(release: string, signal: AbortSignal): Promise<KeyPair | null> {
    return this.derive(`host ${release}`, signal);
  }

  private async find(signal: AbortSignal): Promise<string | null> {
    if (this.secret !== null) return this.secret;
    const sealed = await this.vault.archive.read("sealed", NAME);
    this.secret = sealed === null ? null : await this.vault.keyring.unseal(sealed, signal);
    registerSecret(this.secret ?? "");
    return this.secret;
  }

  private async derive(purpose: string, signal: AbortSignal): Promise<KeyPair | null> {
    const known = this.derived.get(purpose);
    if (known) return known;
    const secret = await this.find(signal);
    if (secret === null) return null;
    const pair = pairFrom(createHmac("sha256", secret).update(purpose).digest());
    this.derived.set(purpose, pair);
    return pair;
  }
}
