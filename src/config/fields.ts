// Building blocks for the schemas of a config.
import * as z from "zod";
import { invalid } from "../contracts/errors.js";
import { parseDuration } from "../system/durations.js";
import { ABOUT_ENV_FILES } from "../system/unset-secrets.js";
import { describeIssue, type Path } from "./issues.js";

/** The longest delay that a timer can hold. */
const LONGEST_TIMER_MS = 2 ** 31 - 1;

/** Like `z.strictObject`, but an unknown key's issue lists the known ones, so that the message can suggest one. */
export function keys<Shape extends z.ZodRawShape>(shape: Shape): z.ZodObject<Shape, z.core.$strict> {
  const known = Object.keys(shape).join(",");
  return z.strictObject(shape, { error: (issue) => (issue.code === "unrecognized_keys" ? known : undefined) });
}

/** Parses with the schema that `choose` picks from the value's look. Its messages are sharper than a union's. */
export function either<T>(choose: (value: unknown) => z.ZodType<T>): z.ZodType<T> {
  return z.unknown().transform((value, context) => {
    const parsed = choose(value).safeParse(value, { reportInput: true });
    if (parsed.success) return parsed.data;
    context.issues.push(...(parsed.error.issues as z.core.$ZodRawIssue[]));
    return z.NEVER;
  });
}

/** Accepts nothing. `message` continues a sentence that starts with the key: "must be …". */
export function refuse(message: string): z.ZodType<never> {
  return z.custom<never>(() => false, message);
}

export type Fields = Record<string, unknown>;

export function isFields(value: unknown): value is Fields {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

export function hasKey(value: unknown, key: string): boolean {
  return typeof value === "object" && value !== null && key in value;
}

/** Whether the value is a list, or an object that no class has made. A class's prototype has one of its own. */
export function isPlain(value: unknown): value is object {
  return (
    Array.isArray(value) ||
    (isFields(value) && Object.getPrototypeOf(Object.getPrototypeOf(value) ?? Object.prototype) === null)
  );
}

export function isJson(value: unknown, ancestors: unknown[] = []): boolean {
  if (typeof value !== "object" || value === null) {
    return value === null || ["string", "boolean", "undefined"].includes(typeof value) || Number.isFinite(value);
  }
  return (
    isPlain(value) &&
    !ancestors.includes(value) &&
    Object.values(value).every((item) => isJson(item, [...ancestors, value]))
  );
}

export function callable<F>(): z.ZodType<F> {
  return z.custom<F>((value) => typeof value === "function", "must be a function");
}

export const text = z.string().min(1, "must not be empty");

export const port = z.int().min(1).max(65535);

/** Any length of time, in milliseconds. */
export const period: z.ZodType<number> = z.unknown().transform((value, context) => {
  const ms = typeof value === "string" ? parseDuration(value) : null;
  if (ms !== null) return ms;
  const isBare = typeof value === "number" || (typeof value === "string" && /^\d+(\.\d+)?$/.test(value));
  const advice = isBare
    ? `needs a unit. Did you mean "${value}s"?`
    : 'must be a duration, such as "500ms", "30s" or "2 hours"';
  context.addIssue({ code: "custom", message: advice, input: value });
  return z.NEVER;
});

/** A length of time that something waits for. */
export const duration = period.refine((ms) => ms <= LONGEST_TIMER_MS, "must be at most 24 days");

export const positiveDuration = duration.refine((ms) => ms > 0, "must be longer than zero");

export const headers = z.record(
  z.string().regex(/^[\w!#$%&'*+.^`|~-]+$/, "is not a valid header name"),
  z.string().regex(/^[\t\x20-\x7e\x80-\xff]*$/, "must be Latin-1 text on one line"),
);

export const httpUrl = z.url({
  protocol: /^https?$/,
  error: (issue) => (issue.input === undefined ? undefined : "must be an http or https URL"),
});

/** Adds an issue at a key of the object that is being parsed. `message` continues a sentence that starts with the key. */
export type Complain = (key: string, message: string) => void;

export function complainer(context: z.RefinementCtx): Complain {
  return (key, message) => context.addIssue({ code: "custom", path: [key], message });
}

/** Parses part of the config, found at `path`, or throws "invalid" with one line for each fault. */
export function parseConfig<T>(schema: z.ZodType<T>, value: unknown, path: Path = []): T {
  const parsed = schema.safeParse(value, { reportInput: true });
  if (parsed.success) return parsed.data;
  const lines = parsed.error.issues.flatMap((issue) => describeIssue(issue, path));
  const mayBeUnset = parsed.error.issues.some(({ input }) => input === undefined || input === "");
  const hint = `Correct the config, and run the command again.${mayBeUnset ? ` ${ABOUT_ENV_FILES}` : ""}`;
  throw invalid("invalid-config", lines.join("\n"), hint);
}

/** Applies `change` to all that is no object. Lists and plain objects are copied. An instance cannot be, and is changed. */
export function mapLeaves(value: unknown, change: (leaf: unknown, keys: string[]) => unknown): unknown {
  const visit = (part: unknown, keys: string[], ancestors: unknown[]): unknown => {
    if (typeof part !== "object" || part === null) return change(part, keys);
    if (ancestors.includes(part) || ArrayBuffer.isView(part)) return part;
    const own = !isPlain(part) ? part : Array.isArray(part) ? [...(part as unknown[])] : { ...part };
    // A hook or a check may be an instance, whose method `run` is made its own, so that a search finds it.
    for (const key of new Set([...Object.keys(own), ...("run" in own ? ["run"] : [])])) {
      const inner: unknown = Reflect.get(own, key);
      const changed = visit(inner, [...keys, key], [...ancestors, part]);
      if (changed !== inner || !Object.hasOwn(own, key)) Reflect.set(own, key, changed);
    }
    return own;
  };
  return visit(value, [], []);
}
