// What both clouds check of user data, beyond what the config's schema can see.
import { invalid } from "../contracts/errors.js";
import type { PlatformContext } from "../contracts/platform.js";
import { isMime } from "../system/user-data.js";

/** The most that cutover adds to user data to let itself in over SSH, not counting `ssh.from`. */
const ADMISSION_BYTES = 2560;

/** The size of the text as base64, in lines of 76 characters. */
function encodedBytes(text: string): number {
  return Math.ceil((Math.ceil(Buffer.byteLength(text) / 3) * 4 * 77) / 76);
}

/** With `ssh`, the user's data becomes one part of a MIME message. It is encoded for that, unless it is MIME already. */
export function requireRoomForSsh(userData = "", limitKibibytes: number, { ssh, environment }: PlatformContext): void {
  if (!ssh) return;
  const room = limitKibibytes * 1024 - ADMISSION_BYTES - encodedBytes(ssh.from.join(","));
  const [size, sent] = [
    Buffer.byteLength(userData),
    isMime(userData) ? Buffer.byteLength(userData) : encodedBytes(userData),
  ];
  if (sent <= room) return;
  const most = isMime(userData) ? room : Math.floor((room * 76) / 77 / 4) * 3;
  throw invalid(
    "invalid-config",
    `environments.${environment}.platform.userData has ${size} bytes, and with \`ssh\` or \`service\` at most ${most} fit in the cloud's limit of ${limitKibibytes} KiB: it is encoded, and sent along with cutover's SSH keys.`,
    "Shorten it, or have it download the rest.",
  );
}

export function userDataDoubts(userData = ""): string[] {
  const unset = new Set(userData.match(/(?<![\w.-])[\w.-]*=(?=["']?undefined\b)/g));
  if (unset.size === 0) return [];
  const list = [...unset].map((start) => `${start}undefined`).join(", ");
  return [
    `userData has ${list}, so a variable that it reads is probably not set. The \`sh\` tag refuses such a value.`,
  ];
}
