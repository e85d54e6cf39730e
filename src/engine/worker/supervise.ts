// Pulumi deletes whatever a program has not registered by its end, unless the program fails. So we wait for all that a
// user's program has started, and fail it if it might have left a resource out.
import { AsyncLocalStorage, createHook } from "node:async_hooks";
import { setImmediate as nextTurn, setTimeout as sleep } from "node:timers/promises";
import { Worker } from "node:worker_threads";
import * as pulumi from "@pulumi/pulumi";
import type { ProgramHost } from "../../../stacks/index.js";
import { CutoverError } from "../../contracts/errors.js";
import { formatDuration } from "../../system/durations.js";
import { executablePath } from "../../system/paths.js";
import type { WorkerSetup } from "../protocol.js";
import { engineHasAnswered, wrapApplyCallbacks, type ApplyCallback } from "./sdk-internals.js";

/** Whether code descends from the program's body, or from a callback that it gave to `apply`. */
type Origin = "body" | "apply";

interface Handle {
  hasRef(): boolean | undefined;
}

const HANDLE_NAMES: Record<string, string | undefined> = {
  Timeout: "a timer",
  Immediate: "a timer",
  TCPWRAP: "a connection",
  PROCESSWRAP: "a child process",
};

const origins = new AsyncLocalStorage<Origin>();
const handles = new Map<number, { handle: Handle; name: string; origin: Origin }>();

const hook = createHook({
  init(id, type, _trigger, resource) {
    const name = HANDLE_NAMES[type];
    const origin = name && origins.getStore();
    if (name && origin) handles.set(id, { handle: resource as Handle, name, origin });
  },
  destroy: (id) => void handles.delete(id),
});

/** Only a callback that the user's program gave is marked. cutover gives callbacks to `apply` too. */
function markAsApply(callback: ApplyCallback): ApplyCallback {
  return origins.getStore() ? (value) => origins.run("apply", callback, value) : callback;
}

/**
 * Follows the work that a program starts. `pulumi up` waits until Node has nothing left to do, but an inline program shares
 * its process, and counts as finished as soon as it returns.
 */
function follow<T>(program: () => T): T {
  hook.enable();
  wrapApplyCallbacks(markAsApply);
  return origins.run("body", program);
}

/** What would keep Node from exiting, if the program had a process to itself. */
function pendingWork(): { name: string; origin: Origin }[] {
  const isReading = process.getActiveResourcesInfo().some((name) => /^(FSReq|Get\w+ReqWrap|CloseReq)/.test(name));
  const open = [...handles.values()].filter(({ handle }) => handle.hasRef());
  return isReading ? [...open, { name: "a file operation", origin: "apply" }] : open;
}

/** How long work that nobody awaits may go on. What an `apply` started has the operation's whole time limit. */
const LOOSE_WORK_MS = 10_000;
const AWAIT_IT = "Await every promise in the program before it returns, or make the resource inside an `apply`.";

export function startWatchdog(setup: WorkerSetup): void {
  new Worker(executablePath("engine-watchdog"), { workerData: setup, execArgv: [] }).unref();
}

/** A component with an `initialize` of its own makes its children after its constructor has returned, by design. */
function initializesLate(parent: pulumi.Resource | undefined): boolean {
  const initializerOf = (component: object): unknown => Reflect.get(component, "initialize");
  return (
    pulumi.ComponentResource.isInstance(parent) &&
    initializerOf(parent) !== initializerOf(pulumi.ComponentResource.prototype)
  );
}

/** Waits until the program can register nothing more. `progress` counts its registrations, and throws to give up. */
async function settle(progress: () => number): Promise<void> {
  let looseSince = performance.now();
  for (;;) {
    const before = progress();
    const wasIdle = pendingWork().length === 0;
    await engineHasAnswered();
    await nextTurn();
    await engineHasAnswered();
    const pending = pendingWork();
    const [loose] = pending;
    if (progress() === before && wasIdle && !loose) return;
    if (progress() !== before || !loose || pending.some(({ origin }) => origin === "apply"))
      looseSince = performance.now();
    else if (performance.now() - looseSince > LOOSE_WORK_MS) {
      const message = `its program returned, but left ${loose.name} running for over ${formatDuration(LOOSE_WORK_MS)}. Nothing was deleted.`;
      throw new CutoverError("program-unfinished", message, {
        hint: "Await every promise in the program, and close its timers and connections.",
      });
    }
    if (loose) await sleep(10);
  }
}

export const supervise: ProgramHost["supervise"] = async (program, { mayBeEmpty = false } = {}) => {
  const seen: { count: number; returned: boolean; late?: CutoverError } = { count: 0, returned: false };
  pulumi.runtime.registerStackTransformation(({ type, name, opts }) => {
    if (seen.returned && origins.getStore() !== "apply" && !initializesLate(opts.parent)) {
      const message = `its program registered ${name} (${type}) after it had returned, in a promise that nobody awaits. Nothing was deleted.`;
      throw (seen.late ??= new CutoverError("program-late", message, { hint: AWAIT_IT }));
    }
    seen.count++;
    return undefined;
  });

  const result = await follow(program);
  seen.returned = true;
  await settle(() => {
    // Thrown again here, because the program may have caught it.
    if (seen.late) throw seen.late;
    return seen.count;
  });
  if (pulumi.log.hasErrors()) throw new Error("The program logged an error.");
  if (seen.count === 0 && !mayBeEmpty) {
    const message =
      "its program registered no resource, which would delete all that the stack has. Nothing was deleted.";
    throw new CutoverError("program-empty", message, {
      hint: `${AWAIT_IT} To remove the stack, take it out of the config.`,
    });
  }
  return result;
};
