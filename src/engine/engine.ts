// The engine as the rest of cutover sees it: one operation at a time, each within its limit. No Pulumi package is loaded here.
import type { Engine, KeyWrapper } from "../contracts/engine.js";
import { CutoverError, messageOf } from "../contracts/errors.js";
import { ifPossible } from "../system/attempts.js";
import { TimeLimitError, withinTimeLimit } from "../system/deadline.js";
import { formatDuration } from "../system/durations.js";
import { removeAbandonedScratch } from "../system/scratch.js";
import { mask } from "../system/secrets.js";
import { versionToInstall } from "./cli-versions.js";
import { findCli, type Cli } from "./find-cli.js";
import { endProcessesOfEarlierOwners } from "./host.js";
import { destroy, preflight, preview, up } from "./operations.js";
import { projectFileOf } from "./programs.js";
import { readProjectFile } from "./project-file.js";
import { contentsInStore, contentsOf, readState, storedOutputs } from "./stack-state.js";
import { Stack } from "./stack.js";
import { runUserCommand } from "./user-command.js";
import { inheritedVariables } from "./variables.js";
import { Workers } from "./workers.js";
import { configDirectory, foreignWorkspace, ownWorkspace, type EngineSettings, type Turn } from "./workspace.js";
import { unwrapKey, wrapKey } from "./wrap-key.js";

/** The preflight may have to download the CLI. */
const PREFLIGHT_TIMEOUT_MS = 10 * 60_000;
const KEY_TIMEOUT_MS = 2 * 60_000;

interface Limits {
  signal: AbortSignal;
  /** Only `cutover pulumi` has no time limit, because a person is watching it. */
  timeoutMs?: number;
}

function timedOut(task: string, timeoutMs: number): CutoverError {
  return new CutoverError(
    "engine-timeout",
    `Pulumi did not finish ${task} within ${formatDuration(timeoutMs)}, and was stopped.`,
    {
      hint: "If it needs longer, raise `timeouts` in the config. Otherwise look for a resource that hangs, or a promise in the program that never settles: --verbose shows how far it got.",
    },
  );
}

function locateCli(ask: Turn["ask"], scratch: string, log: EngineSettings["onOutput"]): Promise<Cli> {
  return findCli({
    async install(root) {
      log("Pulumi is not on PATH. Installing it into cutover's cache.");
      const { failure } = await ask({ kind: "install", root, version: versionToInstall() });
      if (failure) throw new Error(mask(failure.message));
    },
    async askVersion(command) {
      const launch = { command, cwd: scratch, env: inheritedVariables() };
      const { stdout, stderr } = await ask({ kind: "cli", launch, args: ["version"], echo: [] });
      return stdout || stderr;
    },
  });
}

export function createEngine(settings: EngineSettings): Engine & KeyWrapper {
  const workers = new Workers(settings);
  let cli: Cli | undefined;
  let queue: Promise<unknown> = Promise.resolve();
  let closing = new AbortController();

  async function beginTurn(signal: AbortSignal): Promise<Turn> {
    const { scratch } = workers;
    const ask: Turn["ask"] = (request, onOutput) => workers.ask(request, signal, onOutput);
    const preload = (program: string): void => {
      if (!signal.aborted) workers.current().send({ kind: "load", program });
    };
    cli ??= await locateCli(ask, scratch, settings.onOutput);
    return { settings, cli, scratch, claimed: workers.fence !== null, ask, preload };
  }

  async function operate<T>(
    task: string,
    { signal, timeoutMs = Infinity }: Limits,
    work: (signal: AbortSignal) => Promise<T>,
  ): Promise<T> {
    try {
      return await withinTimeLimit(timeoutMs, signal, work);
    } catch (error) {
      const isLate = error instanceof TimeLimitError && error !== signal.reason;
      if (isLate || signal.aborted) await workers.endCurrent();
      if (isLate) throw timedOut(task, timeoutMs);
      signal.throwIfAborted();
      if (error instanceof CutoverError) throw error;
      throw new CutoverError("engine-failed", mask(`Pulumi failed while ${task}: ${messageOf(error)}`), {
        cause: error,
      });
    }
  }

  /** `task` completes "Pulumi did not finish …". Its time limit starts once the earlier operations have ended. */
  function inTurn<T>(task: string, limits: Limits, work: (signal: AbortSignal) => Promise<T>): Promise<T> {
    const earlier = queue;
    const signal = AbortSignal.any([limits.signal, closing.signal]);
    const result = withinTimeLimit(Infinity, signal, () => earlier).then(() =>
      operate(task, { ...limits, signal }, work),
    );
    queue = Promise.allSettled([earlier, result]).then(() => undefined);
    return result;
  }

  function enqueue<T>(task: string, limits: Limits, work: (turn: Turn) => Promise<T>): Promise<T> {
    return inTurn(task, limits, async (signal) => work(await beginTurn(signal)));
  }

  function onStack<T>(verb: string, name: string, limits: Limits, work: (stack: Stack) => Promise<T>): Promise<T> {
    return enqueue(`${verb} the stack ${name}`, limits, async (turn) =>
      work(new Stack(await ownWorkspace(turn, await projectFileOf(turn, name)), name)),
    );
  }

  return {
    warm() {
      // A worker that cannot start is ignored here. The first operation meets the same fault, and reports it.
      ifPossible(() => workers.current().send({ kind: "load", program: null }));
    },
    async claim(fence) {
      await endProcessesOfEarlierOwners(settings.scope, fence);
      removeAbandonedScratch();
      workers.fence = fence;
    },
    preflight: (signal, options) =>
      enqueue("its first checks", { signal, timeoutMs: PREFLIGHT_TIMEOUT_MS }, (turn) => preflight(turn, options)),
    async checkProject(project) {
      await readProjectFile(project, configDirectory({ settings }));
    },
    up: (name, call, options) =>
      enqueue(`updating the stack ${name}`, options, (turn) => up(turn, name, call, options)),
    preview: (name, call, options) =>
      enqueue(`previewing ${name ?? "a new stack"}`, options, (turn) => preview(turn, name, call)),
    destroy: (name, options) => onStack("destroying", name, options, (stack) => destroy(stack, options)),
    contents: (name, options) =>
      inTurn(`reading the stack ${name}`, options, async (signal) => {
        const stored = await contentsInStore(settings, name);
        if (stored) return stored;
        signal.throwIfAborted();
        return contentsOf(await readState(new Stack(await ownWorkspace(await beginTurn(signal)), name)));
      }),
    wrapKey: (key, signal) =>
      enqueue("encrypting a key", { signal, timeoutMs: KEY_TIMEOUT_MS }, (turn) => wrapKey(turn, key)),
    unwrapKey: (wrapped, signal) =>
      enqueue("decrypting a key", { signal, timeoutMs: KEY_TIMEOUT_MS }, (turn) => unwrapKey(turn, wrapped)),
    outputs: (name, options) => onStack("reading", name, options, storedOutputs),
    reference: (reference, options) =>
      enqueue(`reading the stack ${reference.ref}`, options, (turn) =>
        storedOutputs(new Stack(foreignWorkspace(turn, reference), reference.ref.split("/").at(-1) ?? "")),
      ),
    command: (name, args, options) =>
      onStack("a command on", name, options, (stack) => runUserCommand(stack, args, options.onOutput)),
    async close() {
      closing.abort(new CutoverError("engine-closed", "Pulumi was stopped, because the command is ending."));
      closing = new AbortController();
      await queue;
      // The lease is given up next, so a later command must claim the engine again.
      workers.fence = null;
      await workers.close();
    },
  };
}
