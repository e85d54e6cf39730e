// The worker uses internals of @pulumi/pulumi to tell when a program has finished. If they changed, Pulumi could delete
// what the program had yet to register. Not every package manager enforces the peer range, so the engine does too.
import { createRequire } from "node:module";
import { CutoverError } from "../contracts/errors.js";
import { ifPossible } from "../system/attempts.js";
import { ownManifest } from "../system/paths.js";

const SDK = "@pulumi/pulumi";

/** Loads nothing of the SDK but its package.json. */
export function assertTestedSdk(): void {
  const range = ownManifest().peerDependencies[SDK] ?? "";
  const [, oldest, firstUntested] = /^>=3\.(\d+)\.0 <3\.(\d+)\.0$/.exec(range) ?? [];
  const found = ifPossible(() => createRequire(import.meta.url)(`${SDK}/package.json`) as { version: string })?.version;
  const minor = Number(/^3\.(\d+)\./.exec(found ?? "")?.[1]);
  if (minor >= Number(oldest) && minor < Number(firstUntested)) return;
  const newest = `3.${Number(firstUntested) - 1}`;
  throw new CutoverError(
    "pulumi-unsupported",
    `cutover needs ${SDK} 3.${Number(oldest)} to ${newest}, but ${found ?? "none"} is installed.`,
    { hint: `Run \`npm install --save-exact ${SDK}@${newest}\`, or upgrade cutover.` },
  );
}
