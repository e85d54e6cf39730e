// The environment's certificates and ACME account: Caddy's own files, sealed in the store between one machine and the next.
import { createPrivateKey, X509Certificate } from "node:crypto";
import { posix } from "node:path";
import { sh } from "../system/sh.js";
import { ifPossible } from "../system/attempts.js";
import type { Vault } from "./keys.js";
import { storageOf } from "./proxy.js";

/** Text, by its path in Caddy's storage. */
export type Files = Record<string, string>;

/** What a machine sends is not trusted to name any other place. */
const PATH = /^(acme|certificates)(\/(?!\.)[\w.@+-]+)+$/;

/** Prints each file's path and its content in base64. The preview's certificate is the machine's own. */
export function readFiles(issuer: string): string {
  return sh`
    cd ${storageOf(issuer)} 2>/dev/null || exit 0
    find acme certificates -type f ! -path 'certificates/local/*' ! -path '*/challenge_tokens/*' 2>/dev/null |
      while read -r file; do echo "$file $(base64 -w 0 "$file")"; done
  `;
}

export function parseFiles(stdout: string): Files {
  const rows = stdout.split("\n").map((line) => line.split(" "));
  return Object.fromEntries(
    rows.flatMap(([path = "", base64 = ""]) =>
      PATH.test(path) ? [[path, Buffer.from(base64, "base64").toString()]] : [],
    ),
  );
}

export function writeFiles(issuer: string, files: Files): string {
  const writes = Object.entries(files).map(([path, text]) => {
    const file = `${storageOf(issuer)}/${path}`;
    return sh`mkdir -p ${posix.dirname(file)} && printf %s ${text} >${file}`;
  });
  return writes.join("");
}

/** Each certificate's domain, folder and end. Caddy writes a key and its certificate one after the other, so they may not match. */
function certificatesIn(files: Files): { domain: string; folder: string; endsAt: number }[] {
  return Object.entries(files).flatMap(([path, text]) => {
    const certificate = path.endsWith(".crt") ? ifPossible(() => new X509Certificate(text)) : undefined;
    const key = ifPossible(() => createPrivateKey(files[path.replace(/crt$/, "key")] ?? ""));
    if (!certificate || !key || !certificate.checkPrivateKey(key)) return [];
    return {
      domain: posix.basename(path, ".crt"),
      folder: posix.dirname(path),
      endsAt: Date.parse(certificate.validTo),
    };
  });
}

export function coveredBy(files: Files): string[] {
  return certificatesIn(files).flatMap(({ domain, endsAt }) => (endsAt > Date.now() ? domain : []));
}

/** `base`, with the certificates of `found` where they last longer. */
export function merge(base: Files, found: Files): Files {
  const known = certificatesIn(base);
  const newer = certificatesIn(found).filter(
    ({ folder, endsAt }) => !known.some((one) => one.folder === folder && one.endsAt >= endsAt),
  );
  const isNews = (path: string): boolean =>
    path.startsWith("acme/") ? newer.length > 0 : newer.some(({ folder }) => folder === posix.dirname(path));
  return { ...base, ...Object.fromEntries(Object.entries(found).filter(([path]) => isNews(path))) };
}

export async function loadFiles({ archive, keyring }: Vault, issuer: string, signal: AbortSignal): Promise<Files> {
  const sealed = await archive.read("sealed", `certificates-${issuer}`);
  return sealed === null ? {} : (JSON.parse(await keyring.unseal(sealed, signal)) as Files);
}

/** A canary does this without the lock. Where two writers cross, the next look at the machine mends it. */
export async function saveFiles(vault: Vault, issuer: string, found: Files, signal: AbortSignal): Promise<void> {
  const stored = await loadFiles(vault, issuer, signal);
  const text = JSON.stringify(merge(stored, found));
  if (text !== JSON.stringify(stored))
    await vault.archive.write("sealed", `certificates-${issuer}`, await vault.keyring.seal(text, signal));
}
