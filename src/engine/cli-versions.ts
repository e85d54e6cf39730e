// What differs between versions of the Pulumi CLI. All of it is from Pulumi's source and its issues.
import { homedir } from "node:os";
import { join } from "node:path";
import { CutoverError } from "../contracts/errors.js";
import type { Cli } from "./find-cli.js";
import { sdkVersion } from "./sdk-version.js";

/** From this minor version on, a destroy or a refresh asks the project's language host which plugins it needs. */
const ASKS_LANGUAGE = 143;
/** Uploads carry a checksum in a trailer, which some S3 services refuse. */
const CHECKSUM_TRAILER = 245;
/** Uploads carry a wrong checksum wherever the backend has an `endpoint`. */
const WRONG_CHECKSUM = 256;
const RIGHT_CHECKSUM = 258;
const OLDEST_TO_INSTALL = "3.259.0";

function minorOf(version: string): number {
  return Number(version.split(".")[1]);
}

export function asksLanguageAlways({ version }: Cli): boolean {
  return minorOf(version) >= ASKS_LANGUAGE;
}

/** The CLI that matches the SDK is installed, unless that one is too old to write to every S3 service. */
export function versionToInstall(): string {
  const sdk = sdkVersion() ?? "";
  return /^3\.\d+\.\d+$/.test(sdk) && minorOf(sdk) > minorOf(OLDEST_TO_INSTALL) ? sdk : OLDEST_TO_INSTALL;
}

function hasChecksumFault({ version }: Cli, backendUrl: string, since: number): boolean {
  return /^s3:.*[?&]endpoint=/i.test(backendUrl) && minorOf(version) >= since && minorOf(version) < RIGHT_CHECKSUM;
}

function howToUpgrade({ command, root }: Cli): string {
  return root !== undefined
    ? `Delete ${root}, and cutover installs a newer Pulumi.`
    : `Upgrade ${command} to 3.${RIGHT_CHECKSUM} or later.`;
}

export function assertCanWrite(cli: Cli, backendUrl: string): void {
  if (!hasChecksumFault(cli, backendUrl, WRONG_CHECKSUM)) return;
  const message = `Pulumi ${cli.version} sends a wrong checksum to S3 services other than Amazon's, so it cannot keep its state here.`;
  throw new CutoverError("pulumi-unsupported", message, { hint: howToUpgrade(cli) });
}

/** The hint for a refused upload, if the CLI's version may be the cause. Some services accept these versions' uploads. */
export function hintForUpload(cli: Cli, backendUrl: string): string | undefined {
  if (!hasChecksumFault(cli, backendUrl, CHECKSUM_TRAILER)) return undefined;
  return `Pulumi ${cli.version} uploads with a checksum that some S3 services refuse. ${howToUpgrade(cli)}`;
}

export function pulumiHome(env: Record<string, string>): string {
  return env.PULUMI_HOME || join(env.HOME || homedir(), ".pulumi");
}
