// The worker uses internals of @pulumi/pulumi to tell when a program has finished. If they changed, Pulumi could delete
// what the program had yet to register. Not every package manager enforces the peer range, so the engine does too.
import { createRequire } from "node:module";
import { CutoverError } from "../contracts/errors.js";
import { ifPossible } from "../system/attempts.js";
import { ownManifest } from "../system/paths.js";

const SDK = "@pulumi/pulumi";

/** Loads nothing of the SDK but its package.json. */
export function sdkVersion(): string | undefined {
  return ifPossible(() => createRequire(import.meta.url)(`${SDK}/package.json`) as { version: string })?.version;
}

function testedMinors(): { oldest: number; newest: number } {
  const range = ownManifest().peerDependencies[SDK] ?? "";
  const [, oldest, firstUntested] = /^>=3\.(\d+)\.0 <3\.(\d+)\.0$/.exec(range) ?? [];
  return { oldest: Number(oldest), newest: Number(firstUntested) - 1 };
}

export function isTestedSdk(): boolean {
  const { oldest, newest } = testedMinors();
  const minor = Number(/^3\.(\d+)\./.exec(sdkVersion() ?? "")?.[1]);
  return minor >= oldest && minor <= newest;
}

export function assertTestedSdk(): void {
  if (isTestedSdk()) return;
  const { oldest, newest } = testedMinors();
  throw new CutoverError(
    "pulumi-unsupported",
    `cutover needs ${SDK} 3.${oldest} to 3.${newest}, but ${sdkVersion() ?? "none"} is installed.`,
    { hint: `Run \`npm install --save-exact ${SDK}@3.${newest}\`, or upgrade cutover.` },
  );
}
