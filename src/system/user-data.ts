// User data for cloud-init that has a cloud-config of cutover's beside the user's own.
import { gzipSync } from "node:zlib";

const BOUNDARY = "=_cutover_=";

/** EC2's limit. */
const LARGEST_PLAIN = 16 * 1024;

export function isMime(userData: string): boolean {
  return /^(content-type|mime-version):/i.test(userData);
}

function part(type: string, content: string | Buffer): string {
  const base64 = Buffer.from(content).toString("base64").replace(/.{76}/g, "$&\n");
  return `Content-Type: ${type}; charset="utf-8"\nContent-Transfer-Encoding: base64\n\n${base64}`;
}

export interface Addition {
  /** Shell scripts for every boot, before sshd starts. One that fails stops no other. */
  commands: string[];
  /** More keys of the cloud-config. They outrank the vendor's. */
  keys: object;
  /** Where the whole would be large, ours is compressed, which leaves the user's the room that platforms/user-data.ts promises. */
  mayCompress?: boolean;
  /** The user's is not encoded, where it needs not be. */
  staysReadable?: boolean;
}

/** The user's own comes first, so that ours adds to its lists. cloud-init tells the kind of a plain part by its first line. */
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
