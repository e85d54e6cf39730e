// The schema of `stacks`: the user's own, and those that are only read.
import * as z from "zod";
import type { ReadyFunction, ReadyGate, StackConfig, StackContext, StackProgram } from "../contracts/config.js";
import { checksSchema } from "./checks.js";
import { callable, either, hasKey, keys, positiveDuration, refuse, text } from "./fields.js";
import { programOrProject } from "./project.js";

/** `cutover pulumi` and `plan` use these for cutover's own stacks. */
const RESERVED_STACK_NAMES = ["address", "machine", "live", "staged", "standby"];

const stackName = z
  .string()
  .regex(/^[A-Za-z][\w-]{0,29}$/, "must be 1 to 30 letters, digits, dashes and underscores, and start with a letter")
  .refine(
    (given) => !RESERVED_STACK_NAMES.includes(given),
    `must not be one of cutover's own: ${RESERVED_STACK_NAMES.join(", ")}`,
  );

const deadline = positiveDuration.prefault("10m");

const functionGate = keys({ run: callable<ReadyFunction>(), deadline }).transform((gate): ReadyGate => ({
  run: gate.run,
  deadlineMs: gate.deadline,
}));

type UrlFunction = (context: StackContext) => string;

const checksGate = keys({
  url: either<string | UrlFunction>((value) => (typeof value === "function" ? callable<UrlFunction>() : text)),
  checks: checksSchema.optional(),
  deadline,
}).transform(({ url, checks = [], deadline: deadlineMs }): ReadyGate => ({ url, checks, deadlineMs }));

const ready = either<ReadyGate>((value) => {
  if (typeof value === "function") return z.preprocess((run) => ({ run }), functionGate);
  if (Array.isArray(value)) return refuse("needs to know where to check: write { url, checks }");
  return hasKey(value, "run") ? functionGate : checksGate;
});

export const ownStackKeys = keys({
  name: stackName,
  scope: z.enum(["shared", "release"]),
  program: programOrProject<StackProgram>(),
  ready: ready.optional(),
  afterMachine: z.boolean().default(false),
  timeout: positiveDuration.optional(),
});

export const referencedStackKeys = keys({
  name: stackName,
  ref: z
    .string()
    .regex(
      /^\w[\w.-]*\/[\w.-]+\/[\w.-]+$/,
      'must be "org/project/stack"; on a self-managed backend, org is "organization"',
    ),
  backend: text.optional(),
  passphrase: z.string().optional(),
});

const stack = either<StackConfig>((value) =>
  hasKey(value, "ref")
    ? referencedStackKeys.transform((parsed) => ({ scope: "ref" as const, ...parsed }))
    : ownStackKeys.transform(({ timeout, ...rest }) => ({ ...rest, timeoutMs: timeout })),
);

export const stacksSchema = z.array(stack).transform((stacks, context) => {
  stacks.forEach((one, index) => {
    if (stacks.findIndex((other) => other.name.toLowerCase() === one.name.toLowerCase()) < index) {
      context.addIssue({ code: "custom", path: [index, "name"], message: "is already the name of an earlier stack" });
    }
  });
  return stacks;
});
