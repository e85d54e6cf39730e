import type { ErrorCode } from "./error-codes.js";
import type { ErrorReport, FailedOutcome } from "./results.js";

export type { ErrorCode };

export interface ErrorOptions {
  /** What to do or run next. */
  hint?: string;
  /** Default: "error". Use "invalid" for usage or config that was refused before anything was touched. */
  outcome?: FailedOutcome;
  /** Trying again may work: a timeout, a rate limit, a 5xx. */
  transient?: boolean;
  /** Output that explains the failure, such as a machine's last log lines. */
  diagnostics?: string;
  /** The parts of the message that an app or a hook may have worded. Like `diagnostics`, they stay out of the journal. */
  quotes?: string[];
  cause?: unknown;
}

/** Every failure that cutover expects. Programs go by `code`, and the message tells a person what happened. */
export class CutoverError extends Error {
  override readonly name = "CutoverError";
  readonly hint: string | null;
  readonly outcome: FailedOutcome;
  readonly transient: boolean;
  readonly diagnostics: string | undefined;
  readonly quotes: string[];

  constructor(
    readonly code: ErrorCode,
    message: string,
    options: ErrorOptions = {},
  ) {
    super(message, { cause: options.cause });
    this.hint = options.hint ?? null;
    this.outcome = options.outcome ?? "error";
    this.transient = options.transient ?? false;
    this.diagnostics = options.diagnostics;
    this.quotes = options.quotes ?? [];
  }

  report(): ErrorReport {
    const { code, message, hint, diagnostics } = this;
    return { code, message, hint, ...(diagnostics === undefined ? {} : { diagnostics }) };
  }
}

/**
 * A fault of a machine, its cloud or a registry, which the same release may not meet again. Its outcome is "error", and
 * never "rejected". One that a call to a machine throws has a phrase as its message, which `blame` makes a sentence of.
 */
export class OutsideFault extends CutoverError {
  constructor(code: ErrorCode, message: string, options: Omit<ErrorOptions, "outcome"> = {}) {
    super(code, message, options);
  }
}

/** Usage or config that is refused before anything is touched: exit code 2. */
export function invalid(code: ErrorCode, message: string, hint?: string): CutoverError {
  return new CutoverError(code, message, { outcome: "invalid", hint });
}

/** Production is, or may be, in a state that a person has to look at: exit code 6. */
export function attention(code: ErrorCode, message: string, hint: string): CutoverError {
  return new CutoverError(code, message, { outcome: "attention", hint });
}

/** `reason` says in whole sentences why the config can have no spare. */
export function noSpare(reason: string): CutoverError {
  const hint = "Deploys work without one: each builds its own machine.";
  return invalid("no-spare", `This environment can have no spare. ${reason}`, hint);
}

export function messageOf(error: unknown): string {
  const hasMessage = typeof error === "object" && error !== null && "message" in error;
  return hasMessage && typeof error.message === "string" && error.message !== "" ? error.message : String(error);
}

/** Whether `error` is a failure of cutover's own, with one of these codes. */
export function hasCode(error: unknown, ...codes: ErrorCode[]): boolean {
  return error instanceof CutoverError && codes.some((code) => code === error.code);
}

/** The `code` of a system error, such as ENOENT. For cutover's own codes use `hasCode`, which the compiler checks. */
export function codeOf(error: unknown): string | undefined {
  const hasCode = typeof error === "object" && error !== null && "code" in error;
  return hasCode && typeof error.code === "string" ? error.code : undefined;
}

export function toCutoverError(error: unknown): CutoverError {
  return error instanceof CutoverError ? error : new CutoverError("unexpected", messageOf(error), { cause: error });
}

/**
 * Whether the store has failed, or this process may no longer write to it. Such an error says nothing about a release.
 */
export function isStoreFault(error: CutoverError): boolean {
  return /^(store|journal)-/.test(error.code) || hasCode(error, "lease-lost", "newer-format");
}
