// DigitalOcean mails a root password for a droplet that has no key of the account, and lets SSH accept it from anywhere.
// Where cutover has no SSH, that password stays, since it is the owner's way into the recovery console. Only SSH refuses it.
import { USER_DATA_KIBIBYTES } from "../../config/platforms/digitalocean.js";
import { NO_PASSWORD_KEYS, refusePasswords } from "../../system/sshd.js";
import { isMime, withCloudConfig } from "../../system/user-data.js";
import type { Given } from "../doors.js";

export function withoutPasswords(userData: string | undefined): string {
  return withCloudConfig(userData, { commands: [refusePasswords()], keys: NO_PASSWORD_KEYS, staysReadable: true });
}

export function hasKeys({ sshKeys }: Given): boolean {
  return Array.isArray(sshKeys) ? sshKeys.length > 0 : sshKeys !== undefined;
}

/** User data is left as it is if it is not cloud-init's, if it decides about passwords itself, or if it leaves no room. */
export function needsPasswordsOff(given: Given): boolean {
  if (hasKeys(given) || given.program || given.isOwnProgram) return false;
  const own = typeof given.userData === "string" ? given.userData : "";
  const isCloudInits = own === "" || own.startsWith("#") || isMime(own);
  const fits = Buffer.byteLength(withoutPasswords(own)) <= USER_DATA_KIBIBYTES * 1024;
  return isCloudInits && fits && !/ssh_pwauth|PasswordAuthentication/.test(own);
}
