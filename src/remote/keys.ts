// The environment's SSH keys, which all follow from one sealed secret, and the user data that lets cutover in.
import { createHmac, randomBytes } from "node:crypto";
import type { Door } from "../contracts/doors.js";
import type { Access } from "../contracts/remote.js";
import type { Archive, Keyring } from "../contracts/store.js";
import { sh } from "../system/sh.js";
import { registerSecret } from "../system/secrets.js";
import { withCloudConfig } from "../system/user-data.js";
import { closing } from "./doors.js";
import { NO_BOOT_SCRIPT } from "./machine.js";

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
    /** Writes nothing, and uses a throwaway secret where there is none yet. */
    private readonly readOnly: boolean,
  ) {}

  /** Makes the secret, unless there is one. Only the lease's owner may. */
  async prepare(signal: AbortSignal): Promise<void> {
    if (await this.find(signal)) return;
    const { archive, keyring } = this.vault;
    const secret = randomBytes(32).toString("hex");
    registerSecret(secret);
    if (!this.readOnly) await archive.write("sealed", NAME, await keyring.seal(secret, signal));
    this.secret = secret;
  }

  /** Null if the store has no secret. */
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

/** It runs at every boot, before sshd, and leaves the image's own users alone: as a system user, ours takes no id from them. */
function admission({ user, from }: Access, clientKey: string, hasBootScript: boolean): string {
  const line = `${from.length > 0 ? `from="${from.join(",")}" ` : ""}${clientKey} cutover`;
  return sh`
    [ ! -e /etc/cutover/admitted ] || exit 0
    group=-U
    if getent group ${user} >/dev/null; then group=-N; fi
    id ${user} >/dev/null 2>&1 || useradd -r -m $group -s /bin/bash -p '*' ${user}
    cd "$(getent passwd ${user} | cut -d: -f6)"
    umask 077
    mkdir -p .ssh /etc/cutover /etc/sudoers.d
    echo ${line} >>.ssh/authorized_keys
    chown -R ${user}: .ssh
    echo '${user} ALL=(ALL) NOPASSWD:ALL' >/etc/sudoers.d/cutover
    # Some images come with ufw, whose rule for SSH locks out whoever tries six times in 30 s.
    if ufw status 2>/dev/null | grep -Eq '^22/tcp +LIMIT +Anywhere'; then ufw allow 22/tcp || true; fi
    touch ${hasBootScript ? [] : [NO_BOOT_SCRIPT]} /etc/cutover/admitted
  `;
}

export function userDataFor(
  access: Access & { closed?: Door[] },
  client: KeyPair,
  host: KeyPair,
  own: string | undefined,
): string {
  const { commands, keys } = closing(access.closed ?? [], access.user);
  return withCloudConfig(own, {
    commands: [admission(access, client.publicKey, Boolean(own)), ...commands],
    keys: { ssh_keys: { ed25519_private: host.privateKey, ed25519_public: host.publicKey }, ...keys },
    mayCompress: commands.length > 0,
  });
}
