// Binds every command to a world, and turns whatever happens in a command into a result with secrets masked. The
// library and the simulation differ only in the world that they supply.
import { blankFields, type Commands, type OwnFields } from "../contracts/blank-results.js";
import type { CommandOptions } from "../contracts/environment.js";
import { CutoverError } from "../contracts/errors.js";
import type { CutoverEvent } from "../contracts/events.js";
import type { ErrorReport, Leftover, Result } from "../contracts/results.js";
import { describeEnvironment, withDeadlines, type Conclusion, type World } from "../rollout/index.js";
import { highestOrder } from "../rollout/model/order.js";
import { greenOf, hasTraffic, isGoingBack, isRamping, label } from "../rollout/model/queries.js";
import { mendedBetween, waysToEnd } from "../rollout/model/reports.js";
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
import { promote } from "./promote.js";
import { prune } from "./prune.js";
import { pulumi } from "./pulumi.js";
import { resume } from "./resume.js";
import { rollback } from "./rollback.js";
import { status } from "./status.js";

/** Makes the world for one command. A read-only world writes nothing, not even a key. */
export type WorldSource = (options: { readOnly: boolean }) => Promise<World>;

export function bindCommands(newWorld: WorldSource): Commands {
  const run = async <Name extends keyof Commands>(
    name: Name,
    options: CommandOptions,
    command: Command<OwnFields<Name>>,
  ): Promise<Result & OwnFields<Name>> => {
    const world = await newWorld({ readOnly: name === "plan" });
    const blank = blankFields(name) as OwnFields<Name>;
    return runToResult(world, options, blank, command).finally(() =>
      Promise.all([world.engine.close(), world.remote.close()]),
    );
  };
  return {
    plan: (version, options = {}) => run("plan", options, (context) => plan(context, version, options)),
    deploy: (version, options = {}) => run("deploy", options, (context) => deploy(context, version, options)),
    promote: (version, options = {}) => run("promote", options, (context) => promote(context, version, options)),
    abort: (options = {}) => run("abort", options, (context) => context.outlastingStore(() => abort(context))),
    rollback: (version, options = {}) =>
      run("rollback", options, (context) =>
        options.dryRun
          ? rollback(context, version, options)
          : context.outlastingStore(() => rollback(context, version, options)),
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

async function runToResult<Fields extends object>(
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
  const context = new CommandContext(
    { ...outer, emit, ...withDeadlines(outer) },
    options.signal ?? new AbortController().signal,
    options,
  );
  const run = async (): Promise<Findings> => {
    lockWaitMs(options);
    context.signal.throwIfAborted();
    return command(context);
  };
  const {
    outcome,
    error,
    strays = [],
    seenIn = context,
    ...fields
  } = await run().catch((thrown: unknown): Findings =>
    context.signal.aborted ? interruption(context) : conclusionOf(thrown),
  );
  const standing = await describeEnvironment(seenIn, context.hasDrifted || error?.code === "drift");
  const { state, stateAtLock } = seenIn;
  const mended = outcome === "unchanged" && state && stateAtLock ? mendedBetween(stateAtLock, state) : [];
  const order = state && highestOrder(state);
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
    error: error ? maskError({ ...error, message: context.inFull(error.message) }) : null,
    ...context.holds.report,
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

function interruption(context: CommandContext): Conclusion {
  const hint = context.state?.run
    ? `${waysToEnd(context.state, context.state.run)} Running the same command again is safe too.`
    : "Run it again.";
  const green =
    context.state && isGoingBack(context.state) && hasTraffic(context.state, context.state.run?.green)
      ? greenOf(context.state)
      : null;
  const news = green
    ? ` Going back is unfinished: ${label(green)} still has ${context.state && isRamping(context.state) ? "a share of the traffic" : "the address"}, and production may be failing.`
    : "";
  return conclusionOf(
    new CutoverError("interrupted", `The command was interrupted.${news}`, { outcome: "interrupted", hint }),
  );
}
