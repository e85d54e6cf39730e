// The environment's SSH keys, which all follow from one sealed secret.
import { createHmac, randomBytes } from "node:crypto";
import type { Archive, Keyring } from "../contracts/store.js";
import { registerSecret } from "../system/secrets.js";

const NAME = "ssh";

export interface Vault {
  archive: Archive;
  keyring: Pick<Keyring, "seal" | "unseal">;
}

export interface KeyPair {
  /** "ssh-ed25519 AAAA…" */
  publicKey: string;
  privateKey: string;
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
    const { getKeys } = await import("micro-key-producer/ssh.js");
    const seed = createHmac("sha256", secret).update(purpose).digest();
    const { publicKey, privateKey } = getKeys(new Uint8Array(seed), "", new Uint8Array(4));
    const pair = { publicKey: publicKey.trim(), privateKey };
    this.derived.set(purpose, pair);
    return pair;
  }
}
