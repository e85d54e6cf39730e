// Combines the user's own user data with a cloud-config of cutover's, as one MIME message for cloud-init.
import { gzipSync } from "node:zlib";

const BOUNDARY = "=_cutover_=";

/** EC2's limit on the size of user data. */
const LARGEST_PLAIN = 16 * 1024;

export function isMime(userData: string): boolean {
  return /^(content-type|mime-version):/i.test(userData);
}

function part(type: string, content: string | Buffer): string {
  const base64 = Buffer.from(content).toString("base64").replace(/.{76}/g, "$&\n");
  return `Content-Type: ${type}; charset="utf-8"\nContent-Transfer-Encoding: base64\n\n${base64}`;
}

export interface Addition {
  /** Shell scripts that run at every boot, before sshd starts. If one fails, the others still run. */
  commands: string[];
  /** More keys for the cloud-config. They override the cloud's vendor data. */
  keys: object;
  /**
   * Compresses cutover's part if the whole would exceed EC2's limit. That leaves the user's part the room that
   * platforms/user-data.ts promises.
   */
  mayCompress?: boolean;
  /** Keeps the user's part as plain text, unless it has characters that need base64. */
  staysReadable?: boolean;
}

/**
 * The user's part comes first, so that cutover's part adds to its lists. cloud-init works out what a text/plain part is
 * from its first line.
 */
export function withCloudConfig(
  own: string | undefined,
  { commands, keys, mayCompress, staysReadable }: Addition,
): string {
  const config = {
    merge_how: "list(append)+dict(no_replace,recurse_list)+str()",
    bootcmd: commands.map((script) => ["sh", "-ec", script]),
    ...keys,
  };
  const partOf = (text: string): string =>
    staysReadable && !/[^\t\n -~]/.test(text) && !text.includes(BOUNDARY)
      ? `Content-Type: text/plain\n\n${text}`
      : part("text/plain", text);
  const theirs = own ? [isMime(own) ? own : partOf(own)] : [];
  const head = `Content-Type: multipart/mixed; boundary="${BOUNDARY}"\nMIME-Version: 1.0\n`;
  const whole = (ours: string): string => `${[head, ...theirs, ours].join(`\n--${BOUNDARY}\n`)}\n--${BOUNDARY}--\n`;
  const text = `#cloud-config\n${JSON.stringify(config)}\n`;
  const plain = whole(part("text/cloud-config", text));
  const isTooLarge = mayCompress && Buffer.byteLength(plain) > LARGEST_PLAIN;
  return isTooLarge ? whole(part("application/x-gzip", gzipSync(text, { level: 9 }))) : plain;
}
