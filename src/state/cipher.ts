// Encrypts and decrypts sealed text, which has the form "1.<kind of key>.<the key's id>.<nonce, ciphertext and tag>".
// The cipher is AES-256-GCM, and its tag also covers the readable parts at the start.
import { createCipheriv, createDecipheriv, randomBytes } from "node:crypto";
import { CutoverError } from "../contracts/errors.js";

const CIPHER = "aes-256-gcm";
const NONCE_BYTES = 12;
const TAG_BYTES = 16;
const SEALED = /^1\.(passphrase|provider)\.([0-9a-f]{64})\.[\w-]+$/;

export interface KeyName {
  kind: "passphrase" | "provider";
  /** The salt that was used with the passphrase, or the id of a data key. */
  id: string;
}

function headerOf({ kind, id }: KeyName): string {
  return `1.${kind}.${id}.`;
}

function damaged(): CutoverError {
  return new CutoverError(
    "sealed-damaged",
    "Something sealed in the store is damaged, or was sealed with another key.",
    {
      hint: "Restore the store from a backup.",
    },
  );
}

export function keyNameOf(sealed: string): KeyName {
  const [, kind, id] = SEALED.exec(sealed) ?? [];
  if (id === undefined) throw damaged();
  return { kind: kind as KeyName["kind"], id };
}

export function encrypt(text: string, name: KeyName, key: Buffer): string {
  const nonce = randomBytes(NONCE_BYTES);
  const cipher = createCipheriv(CIPHER, key, nonce).setAAD(Buffer.from(headerOf(name)));
  const bytes = Buffer.concat([nonce, cipher.update(text, "utf8"), cipher.final(), cipher.getAuthTag()]);
  return headerOf(name) + bytes.toString("base64url");
}

export function decrypt(sealed: string, key: Buffer): string {
  const header = headerOf(keyNameOf(sealed));
  const bytes = Buffer.from(sealed.slice(header.length), "base64url");
  try {
    const decipher = createDecipheriv(CIPHER, key, bytes.subarray(0, NONCE_BYTES), { authTagLength: TAG_BYTES });
    decipher.setAAD(Buffer.from(header)).setAuthTag(bytes.subarray(-TAG_BYTES));
    return Buffer.concat([decipher.update(bytes.subarray(NONCE_BYTES, -TAG_BYTES)), decipher.final()]).toString();
  } catch {
    throw damaged();
  }
}
