// Binds every command to a world, and turns whatever happens in a command into a result with secrets masked. The
// library and the simulation differ only in the world that they supply.
import { blankFields, type Commands, type OwnFields } from "../contracts/blank-results.js";
import type { CanaryOptions, CommandOptions, DryRunOptions, RestoreOptions } from "../contracts/environment.js";
import { CutoverError } from "../contracts/errors.js";
import type { CutoverEvent } from "../contracts/events.js";
import type { ErrorReport, Leftover, Outcome, Result } from "../contracts/results.js";
import { describeEnvironment, withDeadlines, type Conclusion, type World } from "../rollout/index.js";
import { highestOrder } from "../rollout/model/order.js";
import { greenOf, hasTraffic, isGoingBack, isRamping, label, openSendTo } from "../rollout/model/queries.js";
import { mendedBetween, waysToEnd } from "../rollout/model/reports.js";
import type { State } from "../rollout/model/state.js";
import { isWaiting, stoppedApp } from "../rollout/model/volume.js";
import { mask } from "../system/secrets.js";
import { abort } from "./abort.js";
import { adopt } from "./adopt.js";
import { canary } from "./canary.js";
import { CommandContext, conclusionOf, lockWaitMs } from "./command.js";
import { deploy } from "./deploy.js";
import { destroy } from "./destroy.js";
import { history } from "./history.js";
import { lock } from "./lock.js";
import { exec, logs, ssh } from "./machines.js";
import { moveState } from "./move-state.js";
import { plan } from "./plan.js";
import { keepSpare, prepare } from "./prepare.js";
import { promote } from "./promote.js";
import { prune } from "./prune.js";
import { pulumi } from "./pulumi.js";
import { restart } from "./restart.js";
import { resume } from "./resume.js";
import { rollback } from "./rollback.js";
import { snapshot } from "./snapshot.js";
import { status } from "./status.js";

/** Makes the world for one command. A read-only world writes nothing, not even a key. */
export type WorldSource = (options: { readOnly: boolean }) => Promise<World>;

export interface Call {
  command: keyof Commands;
  /** The version that the user named, for a command that takes one. */
  version: string | null;
  options: CommandOptions & DryRunOptions & CanaryOptions;
}

const SETTLED: Outcome[] = ["deployed", "restored", "staged", "unchanged", "rejected", "rolled-back", "healthy", "ok"];

/** Whether the command may go on to see to the spare: it is one that changes things, and production is in order. */
function keepsSpare({ command, options }: Call, { outcome }: Result): boolean {
  const changes = ["deploy", "restart", "promote", "rollback", "resume", "prune"].includes(command) && !options.dryRun;
  return (changes || (command === "canary" && options.rollback === true)) && SETTLED.includes(outcome);
}

/** `announce` gets each result before the next spare is made, so that no alert waits for a machine to boot. */
export function bindCommands(
  newWorld: WorldSource,
  announce: (call: Call, result: Result) => Promise<void> = () => Promise.resolve(),
): Commands {
  const run = async <Name extends keyof Commands>(
    name: Name,
    options: CommandOptions,
    command: Command<OwnFields<Name>>,
    version: string | null = null,
  ): Promise<Result & OwnFields<Name>> => {
    const world = await newWorld({ readOnly: name === "plan" });
    const call = { command: name, version, options };
    const warnings: string[] = [];
    const context = contextFor(world, options, warnings);
    try {
      const result = await runToResult(context, options, blankFields(name) as OwnFields<Name>, command, warnings);
      await announce(call, result);
      const hasChanged = keepsSpare(call, result) && (await keepSpare(context, result));
      return hasChanged ? await withSpareAsItIs(context, result) : result;
    } finally {
      await Promise.all([world.engine.close(), world.remote.close()]);
    }
  };
  return {
    plan: (version, options = {}) => run("plan", options, (context) => plan(context, version, options)),
    deploy: (version, options = {}) => run("deploy", options, (context) => deploy(context, version, options), version),
    prepare: (options = {}) => run("prepare", options, (context) => prepare(context, options)),
    restart: (options = {}) => run("restart", options, (context) => restart(context, options)),
    promote: (version, options = {}) =>
      run("promote", options, (context) => promote(context, version, options), version),
    abort: (options = {}) => run("abort", options, (context) => context.outlastingStore(() => abort(context))),
    rollback: (version, options = {}) =>
      run(
        "rollback",
        options,
        (context) =>
          options.dryRun
            ? rollback(context, version, options)
            : context.outlastingStore(() => rollback(context, version, options)),
        version,
      ),
    canary: (options = {}) => run("canary", options, (context) => canary(context, options)),
    status: (options = {}) => run("status", options, status),
    history: (options = {}) => run("history", options, (context) => history(context, options)),
    resume: (options = {}) => run("resume", options, resume),
    adopt: (options = {}) => run("adopt", options, adopt),
    pulumi: (stack, args, options = {}) => run("pulumi", options, (context) => pulumi(context, stack, args)),
    logs: (release, options = {}) => run("logs", options, (context) => logs(context, release, options)),
    exec: (command, options = {}) => run("exec", options, (context) => exec(context, command, options)),
    ssh: (release, options = {}) => run("ssh", options, (context) => ssh(context, release, options)),
    prune: (options = {}) => run("prune", options, (context) => prune(context, options)),
    lock: (action, options = {}) => run("lock", options, (context) => lock(context, action, options)),
    state: (action, url, options = {}) => run("state", options, (context) => moveState(context, action, url, options)),
    snapshot(action: string, second?: string | CommandOptions, third?: RestoreOptions) {
      const [id, options = {}] = typeof second === "string" ? [second, third] : [undefined, second ?? third];
      return run("snapshot", options, (context) => snapshot(context, action, id, options));
    },
    destroy: (options = {}) => run("destroy", options, (context) => destroy(context, options)),
  };
}

interface Findings extends Conclusion {
  /** Leftovers that the command has found and the journal does not know. */
  strays?: Leftover[];
  /** Set if the result should describe another store's state than the config's, as after `state move`. */
  seenIn?: CommandContext;
}

type Command<Fields> = (context: CommandContext) => Promise<Findings & Partial<Fields>>;

/** Its events have their secrets masked. Each warning is given once, and is added to `warnings`. */
function contextFor(outer: World, options: CommandOptions, warnings: string[]): CommandContext {
  const emit = (event: CutoverEvent): void => {
    const masked = maskEvent(event);
    if (masked.type === "warning" && warnings.includes(masked.message)) return;
    if (masked.type === "warning") warnings.push(masked.message);
    outer.emit(masked);
  };
  const signal = options.signal ?? new AbortController().signal;
  return new CommandContext({ ...outer, emit, ...withDeadlines(outer) }, signal, options);
}

function withLeftovers(known: Leftover[], more: Leftover[]): Leftover[] {
  return [...known, ...more.filter(({ id }) => !known.some((one) => one.id === id))];
}

/** Only the spare is brought up to date. The rest of the result says how the command itself left the environment. */
async function withSpareAsItIs<R extends Result>(context: CommandContext, result: R): Promise<R> {
  if (!(await context.read().catch(() => null))) return result;
  const { spare, leftovers } = await describeEnvironment(context, false);
  const isSpare = ({ kind, version }: Leftover): boolean => kind === "release" && version === null;
  const others = result.leftovers.filter((one) => !isSpare(one));
  return { ...result, spare, leftovers: [...others, ...leftovers.filter(isSpare)] };
}

async function runToResult<Fields extends object>(
  context: CommandContext,
  options: CommandOptions,
  blank: Fields,
  command: Command<Fields>,
  warnings: string[],
): Promise<Result & Fields> {
  const { config } = context.world;
  const run = async (): Promise<Findings> => {
    lockWaitMs(options);
    context.signal.throwIfAborted();
    return command(context).finally(() => context.end());
  };
  const {
    outcome,
    error,
    strays = [],
    seenIn = context,
    ...fields
  } = await run().catch((thrown: unknown): Findings =>
    context.signal.aborted ? interruption(context) : failure(context, thrown),
  );
  const standing = await describeEnvironment(seenIn, context.hasDrifted || error?.code === "drift");
  const { state, stateAtLock } = seenIn;
  const mended = outcome === "unchanged" && state && stateAtLock ? mendedBetween(stateAtLock, state) : [];
  const order = state && highestOrder(state);
  const liveAfterMs = outcome === "deployed" || outcome === "restored" ? context.liveAfterMs : undefined;
  return {
    outcome,
    app: config.app,
    environment: config.environment,
    ...standing,
    leftovers: withLeftovers(standing.leftovers, strays),
    warnings,
    error: error ? maskError({ ...error, message: context.inFull(error.message) }) : null,
    ...context.holds.report,
    ...(liveAfterMs !== undefined && { liveAfterMs }),
    ...(mended.length > 0 && { mended }),
    ...(order && { order }),
    ...blank,
    ...fields,
  };
}

const TEXT_FIELDS = ["title", "detail", "message", "line", "text"];

function maskEvent(event: CutoverEvent): CutoverEvent {
  const masked = Object.entries<unknown>(event).map(([key, value]) => [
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

/** What to report if the app is stopped for a handover, or a move to one that is stopped may have landed. */
function mayBeDown(state: State): Pick<CutoverError, "message" | "hint"> | null {
  const green = greenOf(state);
  const stopped = stoppedApp(state);
  if (stopped || !isWaiting(green) || !openSendTo(state, green.id)) return stopped;
  const message = `The address may have moved to ${label(green)}, whose app is stopped, so production may be failing.`;
  return { message, hint: null };
}

/** An error that leaves the app stopped needs attention, whatever its cause. */
function failure({ state, stateAtLock }: CommandContext, thrown: unknown): Conclusion {
  const conclusion = conclusionOf(thrown);
  const { outcome, error } = conclusion;
  const stopped = (outcome === "error" || outcome === "invalid") && stateAtLock && state && mayBeDown(state);
  if (!stopped || !error) return conclusion;
  const hint = [error.hint, stopped.hint].filter(Boolean).join(" ");
  return { outcome: "attention", error: { ...error, message: `${error.message} ${stopped.message}`, hint } };
}

/** What an interruption has left of production, in sentences. */
function harmDone(state: State): string[] {
  const green = greenOf(state);
  const share = isRamping(state) ? "a share of the traffic" : "the address";
  const isUnfinished = green && isGoingBack(state) && hasTraffic(state, green.id);
  return [
    isUnfinished && `Going back is unfinished: ${label(green)} still has ${share}, and production may be failing.`,
    mayBeDown(state)?.message,
  ].flatMap((sentence) => sentence || []);
}

function interruption({ state }: CommandContext): Conclusion {
  const hint = state?.run
    ? `${waysToEnd(state, state.run)} Running the same command again is safe too.`
    : "Run it again.";
  const message = ["The command was interrupted.", ...(state ? harmDone(state) : [])].join(" ");
  return conclusionOf(new CutoverError("interrupted", message, { outcome: "interrupted", hint }));
}
