// Runs one command and turns whatever happens into a result, masked.
import type { CommandOptions } from "../contracts/environment.js";
import { CutoverError } from "../contracts/errors.js";
import type { CutoverEvent } from "../contracts/events.js";
import type { ErrorReport, Leftover, Result } from "../contracts/results.js";
import { withDeadlines } from "../rollout/deadlines.js";
import type { Conclusion } from "../rollout/conclusion.js";
import { findRelease, greenOf, isGoingBack, label, withRole } from "../rollout/model/queries.js";
import type { Release } from "../rollout/model/state.js";
import { leftoversOf, reportRelease, urlOf } from "../rollout/reports.js";
import type { World } from "../rollout/world.js";
import { mask } from "../system/secrets.js";
import { conclusionOf, Invocation, lockWaitMs } from "./command.js";
import { waysToEnd } from "./runs.js";

const TEXT_FIELDS = ["title", "detail", "message", "line", "text"];

function maskEvent(event: CutoverEvent): CutoverEvent {
  const masked = Object.entries(event).map(([key, value]) => [
    key,
    TEXT_FIELDS.includes(key) && typeof value === "string" ? mask(value) : value,
  ]);
  return Object.fromEntries(masked) as CutoverEvent;
}

function maskError({ code, message, hint, diagnostics }: ErrorReport): ErrorReport {
  return {
    code,
    message: mask(message),
    hint: hint && mask(hint),
    ...(diagnostics ? { diagnostics: mask(diagnostics) } : {}),
  };
}

function interruption(call: Invocation): Conclusion {
  const hint = call.state?.run
    ? `${waysToEnd(call.state, call.state.run)} Running the same command again is safe too.`
    : "Run it again.";
  const green =
    call.state && isGoingBack(call.state) && call.state.holder === call.state.run?.green ? greenOf(call.state) : null;
  const news = green
    ? ` Going back is unfinished: ${label(green)} still has the address, and production may be failing.`
    : "";
  return conclusionOf(
    new CutoverError("interrupted", `The command was interrupted.${news}`, { outcome: "interrupted", hint }),
  );
}

async function describe(
  call: Invocation,
  hasDrifted: boolean,
): Promise<Pick<Result, "url" | "live" | "staged" | "standby" | "serving" | "leftovers">> {
  const { state, world } = call;
  if (!state) return { url: null, live: null, staged: null, standby: null, serving: null, leftovers: [] };
  // Looking up machines' present addresses is a courtesy, and must not hold up a result.
  const reader = call.reader(state, { isBrief: true });
  const report = async (release: Release | undefined): Promise<Result["live"]> =>
    release ? reportRelease(reader, release) : null;
  const [live = null, staged = null, standby = null] = await Promise.all(
    (["live", "staged", "standby"] as const).map((role) => report(withRole(state, role))),
  );
  const serving = hasDrifted ? null : state.holder === live?.id ? live : await report(findRelease(state, state.holder));
  return {
    url: urlOf(world.config, state),
    live,
    staged,
    standby,
    serving,
    leftovers: leftoversOf(state).map((one) => ({ ...one, reason: call.inFull(one.reason) })),
  };
}

/** `strays` are leftovers that the command has found and the journal does not know. */
export type Command<Fields> = (call: Invocation) => Promise<Conclusion & Partial<Fields> & { strays?: Leftover[] }>;

/** `blank` has the command's own fields, as they are when it fails before it can fill them in. */
export async function execute<Fields extends object>(
  outer: World,
  options: CommandOptions,
  blank: Fields,
  command: Command<Fields>,
): Promise<Result & Fields> {
  const warnings = new Set<string>();
  const emit = (event: CutoverEvent): void => {
    const masked = maskEvent(event);
    if (masked.type === "warning" && warnings.has(masked.message)) return;
    if (masked.type === "warning") warnings.add(masked.message);
    outer.emit(masked);
  };
  const call = new Invocation(
    { ...outer, emit, ...withDeadlines(outer) },
    options.signal ?? new AbortController().signal,
    options,
  );
  const run = async (): Promise<Conclusion & { strays?: Leftover[] }> => {
    lockWaitMs(options);
    call.signal.throwIfAborted();
    return command(call);
  };
  const {
    outcome,
    error,
    strays = [],
    ...fields
  } = await run().catch((thrown: unknown) => ({
    strays: [],
    ...(call.signal.aborted ? interruption(call) : conclusionOf(thrown)),
  }));
  const standing = await describe(call, call.hasDrifted || error?.code === "drift");
  return {
    outcome,
    app: outer.config.app,
    environment: outer.config.environment,
    ...standing,
    leftovers: [
      ...standing.leftovers,
      ...strays.filter(({ id }) => !standing.leftovers.some((known) => known.id === id)),
    ],
    warnings: [...warnings],
    error: error ? maskError({ ...error, message: call.inFull(error.message) }) : null,
    ...blank,
    ...fields,
  };
}
