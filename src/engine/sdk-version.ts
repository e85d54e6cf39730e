// Whether the installed @pulumi/pulumi can be used. Not every package manager enforces the peer range, so the engine does.
import { createRequire } from "node:module";
import { CutoverError } from "../contracts/errors.js";
import { ifPossible } from "../system/attempts.js";
import type { Reply, Request } from "./protocol.js";

const SDK = "@pulumi/pulumi";
const OLDEST_MINOR = 248;
/** The newest version on which `npm run test:newest` has passed. Later ones are accepted too. */
const NEWEST_TESTED = "3.280";

/** Loads nothing of the SDK but its package.json. */
export function sdkVersion(): string | undefined {
  return ifPossible(() => createRequire(import.meta.url)(`${SDK}/package.json`) as { version: string })?.version;
}

function unsupported(message: string): CutoverError {
  // The later versions need Node 22.
  const version = parseInt(process.versions.node) >= 22 ? NEWEST_TESTED : `3.${OLDEST_MINOR}`;
  const hint = `Run \`npm install --save-exact ${SDK}@${version}\`, or upgrade cutover.`;
  return new CutoverError("pulumi-unsupported", message, { hint });
}

/** Throws unless the SDK is in the peer range. A worker also looks for the internals that worker/sdk-internals.ts uses. */
export async function assertSdkIsUsable(worker: { ask: (request: Request) => Promise<Reply> } | null): Promise<void> {
  const version = sdkVersion() ?? "none";
  const minor = Number(/^3\.(\d+)\./.exec(version)?.[1] ?? 0);
  if (minor < OLDEST_MINOR)
    throw unsupported(`cutover needs ${SDK} 3.${OLDEST_MINOR} or a later 3.x, but ${version} is installed.`);
  const failure = (await worker?.ask({ kind: "try-sdk" }))?.failure;
  if (failure) throw unsupported(`cutover cannot use ${SDK} ${version}: ${failure.message}`);
}
