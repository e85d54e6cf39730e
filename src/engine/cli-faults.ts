// The CLI exits with the same code whatever went wrong, and tells the cause only in prose. Here, and nowhere else, that
// prose is turned into a code on which the engine can act.
import type { CliFault, Reply } from "./protocol.js";

type Printed = Pick<Reply, "stdout" | "stderr">;

const DISK_FULL = /\.pulumi\/(stacks|locks|history|backups)\/.*: (no space left on device|dis[ck] quota exceeded)/;
/** What the CLI says about a lock or a sidecar file that was only half written. */
const HALF_WRITTEN = /unexpected end of JSON input|invalid character|\bEOF\b/;
/** Once the CLI has printed this, its errors are about resources, and no longer about its own files. */
const OPERATION_BEGAN = /^(Updating|Destroying|Refreshing) \(/m;

function faultIn({ stdout, stderr }: Printed): CliFault | undefined {
  const both = `${stdout}\n${stderr}`;
  if (DISK_FULL.test(both)) return "disk-full";
  if (/incorrect passphrase|passphrase must be set/.test(stderr)) return "wrong-passphrase";
  if (/the stack is currently locked by|Another update is currently in progress/.test(stderr)) return "locked";
  if (/no stack named .* found/.test(stderr)) return "no-such-stack";
  if (/stack .* already exists/.test(stderr)) return "stack-exists";
  if (both.includes("S3: PutObject")) return "upload-refused";
  const isAboutOwnFiles = !OPERATION_BEGAN.test(stdout) || stderr.includes("load checkpoint");
  if (isAboutOwnFiles && HALF_WRITTEN.test(stderr)) return "damaged-file";
  if (/not ?found|\b404\b|does not exist|no such/i.test(stdout)) return "resource-missing";
  return undefined;
}

export function failedReply(ending: Pick<Reply, "exitCode"> & Printed): Reply {
  // A CLI that was killed leaves its plugins running, and they are ended together with the worker.
  return { ...ending, fault: faultIn(ending), replaceWorker: ending.exitCode === null };
}
