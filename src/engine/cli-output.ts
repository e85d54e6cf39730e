// Reads what the Pulumi CLI prints: its previews and its failures.
import * as z from "zod";
import type { ResourceChange } from "../contracts/engine.js";
import { CutoverError, type ErrorCode } from "../contracts/errors.js";
import { parseJson } from "../system/attempts.js";
import { mask } from "../system/secrets.js";
import type { Reply } from "./protocol.js";

const resourceState = z.object({ custom: z.boolean().optional() }).optional();

const digestSchema = z.object({
  steps: z
    .array(z.object({ op: z.string(), urn: z.string(), oldState: resourceState, newState: resourceState }))
    .default([]),
  diagnostics: z
    .array(z.object({ urn: z.string().optional(), message: z.string().default(""), severity: z.string().optional() }))
    .default([]),
  changeSummary: z.record(z.string(), z.number()).default({}),
});

const OPERATIONS: Record<string, ResourceChange["operation"] | undefined> = {
  create: "create",
  import: "create",
  update: "update",
  replace: "replace",
  "create-replacement": "replace",
  "import-replacement": "replace",
  "read-replacement": "replace",
  delete: "delete",
};

export interface PreviewDigest {
  /** The changes to real resources. Stacks, components and providers are left out, because they exist only in the state. */
  changes: ResourceChange[];
  /** The program registers nothing but the stack itself. */
  isEmpty: boolean;
  /** The preview's errors, laid out as `up` prints them. */
  diagnostics: string;
}

export function splitUrn(urn: string): { type: string; name: string } {
  const [, , types = "", ...name] = urn.split("::");
  return { type: types.split("$").at(-1) ?? "", name: name.join("::") };
}

/** Reads what `pulumi preview --json` prints. Null if the text holds no preview. */
export function parsePreview(stdout: string): PreviewDigest | null {
  const digest = digestSchema.safeParse(parseJson(/^\{.*\}/ms.exec(stdout)?.[0] ?? "")).data;
  if (!digest) return null;
  const changes = new Map<string, ResourceChange>();
  for (const { op, urn, oldState, newState } of digest.steps) {
    const operation = OPERATIONS[op];
    const resource = splitUrn(urn);
    const isReal = (oldState?.custom ?? newState?.custom) === true && !resource.type.startsWith("pulumi:providers:");
    if (operation && isReal) changes.set(`${operation} ${urn}`, { operation, ...resource });
  }
  const errors = digest.diagnostics.filter(({ severity }) => severity === "error");
  const diagnostics = errors.map(({ urn, message }) => {
    const { type, name } = splitUrn(urn ?? "");
    return `${urn ? `${type} (${name}):\n` : ""}${message.replace(/^(error: )?/, "error: ")}`;
  });
  const kept = Object.entries(digest.changeSummary).filter(([op]) => !/^(delete|discard|refresh)/.test(op));
  const isEmpty = kept.reduce((sum, [, count]) => sum + count, 0) <= 1;
  return { changes: [...changes.values()], isEmpty, diagnostics: diagnostics.join("\n") };
}

const LONGEST_CAUSE = 600;
const MOST_DIAGNOSTIC_LINES = 40;
const RESOURCE = /^\S+:\S+ \(.*\):/;
const NOISE = /^(warning: using pulumi-\S+ from \$PATH|error: (update|preview) failed$|at .*(:\d+\)?|<anonymous>\))$)/;

export function succeeded(reply: Reply): boolean {
  return reply.exitCode === 0 && reply.failure === undefined;
}

function diagnosticLines({ stdout, stderr }: Reply): string[] {
  const section = /^Diagnostics:\n(.*?)(?=^\S|$(?!\n))/ms.exec(stdout)?.[1];
  const text = `${parsePreview(stdout)?.diagnostics ?? section ?? ""}\n${stderr}`;
  // The text is masked before it is cut, because half a secret would not be recognised.
  const lines = mask(text).split("\n");
  return lines.map((line) => line.trim()).filter((line) => line !== "" && !NOISE.test(line));
}

/** Picks the errors out of the CLI's output, and puts the resource that each is about in front of it. */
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

/** Turns all that a failed CLI printed into a short, masked error. */
function failureOf(task: string, reply: Reply, hint?: string): CutoverError {
  const lines = diagnosticLines(reply);
  const fail = (code: ErrorCode, cause: string, hint: string | null, diagnostics?: string): CutoverError =>
    new CutoverError(code, `Pulumi could not ${task}: ${shorten(mask(cause))}`, {
      hint: hint === null ? undefined : mask(hint),
      diagnostics,
    });

  // A full disk is not the release's fault. This code leaves the run open, so that the same command can finish it.
  if (reply.fault === "disk-full") {
    const hint = "Free some space on its disk, then run the same command again.";
    return fail("store-full", "the folder that holds its state has no space left.", hint);
  }
  // When a resource fails, the program may throw too, but the CLI's error says more.
  const isEcho = reply.failure?.code === "program-failed" && errorsIn(lines).some((error) => RESOURCE.test(error));
  if (reply.failure && !isEcho) return fail(reply.failure.code, reply.failure.message, reply.failure.hint);
  if (reply.fault === "wrong-passphrase") {
    const hint = "Set PULUMI_CONFIG_PASSPHRASE to the passphrase that the stack was created with.";
    return fail("wrong-passphrase", "the passphrase does not unlock its secrets.", hint);
  }
  const ending = reply.exitCode === null ? "it was killed." : `it exited with code ${reply.exitCode}.`;
  const cause = errorsIn(lines).join("; ") || (lines.at(-1) ?? ending);
  if (reply.fault === "locked")
    return fail("stack-locked", cause, "Run the command again once the other update has ended.");
  const diagnostics =
    cause.length > LONGEST_CAUSE ? lines.slice(0, MOST_DIAGNOSTIC_LINES).map(shorten).join("\n") : undefined;
  return fail(
    "engine-failed",
    cause,
    hint ?? "Correct the cause and run the command again. --verbose shows all of Pulumi's output.",
    diagnostics,
  );
}

/** Throws unless the CLI succeeded. `task` completes "Pulumi could not …". `hint` is for a failure of no known kind. */
export function expectSuccess(task: string, reply: Reply, hint?: string): Reply {
  if (succeeded(reply)) return reply;
  throw failureOf(task, reply, hint);
}

export function unreadable(did: string): CutoverError {
  return new CutoverError("engine-failed", `Pulumi ${did} in a form that cutover cannot read.`);
}
