// From all that a failed CLI printed to a short, masked error.
import { CutoverError } from "../contracts/errors.js";
import { mask } from "../system/secrets.js";
import { parsePreview } from "./preview-digest.js";
import type { Reply } from "./protocol.js";

const LONGEST_CAUSE = 600;
const MOST_DIAGNOSTIC_LINES = 40;
const RESOURCE = /^\S+:\S+ \(.*\):/;
const STATE_DISK_FULL =
  /\.pulumi\/(stacks|locks|history|backups)\/.*: (no space left on device|dis[ck] quota exceeded)/;
const NOISE = /^(warning: using pulumi-\S+ from \$PATH|error: (update|preview) failed$|at .*(:\d+\)?|<anonymous>\))$)/;

export function succeeded(reply: Reply): boolean {
  return reply.exitCode === 0 && reply.failure === undefined;
}

export function isLocked({ stderr }: Reply): boolean {
  return /the stack is currently locked by|Another update is currently in progress/.test(stderr);
}

function diagnosticLines({ stdout, stderr }: Reply): string[] {
  const section = /^Diagnostics:\n(.*?)(?=^\S|$(?!\n))/ms.exec(stdout)?.[1];
  const text = `${parsePreview(stdout)?.diagnostics ?? section ?? ""}\n${stderr}`;
  // Masked before it is cut, because half a secret would not be recognised.
  const lines = mask(text).split("\n");
  return lines.map((line) => line.trim()).filter((line) => line !== "" && !NOISE.test(line));
}

/** Each error with the resource that it is about, and without what else was logged. */
function errorsIn(lines: string[]): string[] {
  const errors: string[][] = [];
  let subject: string[] = [];
  let open: string[] | null = null;
  for (const line of lines) {
    if (RESOURCE.test(line) && line.endsWith("):")) {
      subject = line.startsWith("pulumi:pulumi:Stack") ? [] : [line];
      open = null;
    } else if (line.startsWith("error: ")) {
      errors.push((open = [...subject, line.slice("error: ".length)]));
      subject = [];
    } else if (line.startsWith("warning: ")) open = null;
    else open?.push(line);
  }
  return [...new Set(errors.map((words) => words.join(" ")))];
}

function shorten(text: string): string {
  return text.length > LONGEST_CAUSE ? `${text.slice(0, LONGEST_CAUSE)}…` : text;
}

/** `task` completes "Pulumi could not …". */
export function failureOf(task: string, reply: Reply): CutoverError {
  const lines = diagnosticLines(reply);
  const fail = (code: string, cause: string, hint: string | null, diagnostics?: string): CutoverError =>
    new CutoverError(code, `Pulumi could not ${task}: ${shorten(mask(cause))}`, {
      hint: hint === null ? undefined : mask(hint),
      diagnostics,
    });

  // The store's failure and not the release's, so the run stays open for the same command to carry forward.
  if (lines.some((line) => STATE_DISK_FULL.test(line))) {
    const hint = "Free some space on its disk, then run the same command again.";
    return fail("store-full", "the folder that holds its state has no space left.", hint);
  }
  // When a resource fails, the program may throw too, with less to say.
  const isEcho = reply.failure?.code === "program-failed" && errorsIn(lines).some((error) => RESOURCE.test(error));
  if (reply.failure && !isEcho) return fail(reply.failure.code, reply.failure.message, reply.failure.hint);
  if (/incorrect passphrase|passphrase must be set/.test(reply.stderr)) {
    const hint = "Set PULUMI_CONFIG_PASSPHRASE to the passphrase that the stack was created with.";
    return fail("wrong-passphrase", "the passphrase does not unlock its secrets.", hint);
  }
  const ending = reply.exitCode === null ? "it was killed." : `it exited with code ${reply.exitCode}.`;
  const cause = errorsIn(lines).join("; ") || (lines.at(-1) ?? ending);
  if (isLocked(reply)) return fail("stack-locked", cause, "Run the command again once the other update has ended.");
  const diagnostics =
    cause.length > LONGEST_CAUSE ? lines.slice(0, MOST_DIAGNOSTIC_LINES).map(shorten).join("\n") : undefined;
  return fail(
    "engine-failed",
    cause,
    "Correct the cause and run the command again. --verbose shows all of Pulumi's output.",
    diagnostics,
  );
}
