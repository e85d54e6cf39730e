// Follows the work that a user's program starts. `pulumi up` waits until Node has nothing left to do, but an inline program
// shares its process, and counts as finished as soon as it returns.
import { AsyncLocalStorage, createHook } from "node:async_hooks";
import { createRequire } from "node:module";
import * as pulumi from "@pulumi/pulumi";

/** Whether code descends from the program's body, or from a callback that it gave to `apply`. */
export type Origin = "body" | "apply";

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
const followed = new WeakSet<object>();

const hook = createHook({
  init(id, type, _trigger, resource) {
    const name = HANDLE_NAMES[type];
    const origin = name && origins.getStore();
    if (name && origin) handles.set(id, { handle: resource as Handle, name, origin });
  },
  destroy: (id) => void handles.delete(id),
});

type Apply = (this: unknown, callback: (value: unknown) => unknown, ...rest: unknown[]) => unknown;

function followApplies(outputClass: unknown): void {
  const { prototype } = outputClass as { prototype: { apply: Apply } };
  if (followed.has(prototype)) return;
  followed.add(prototype);
  const { apply } = prototype;
  prototype.apply = function (callback, ...rest) {
    const origin = origins.getStore();
    return apply.call(this, origin ? (value) => origins.run("apply", callback, value) : callback, ...rest);
  };
}

/** A provider's package may bring a copy of the SDK of its own. */
function outputClasses(): unknown[] {
  const copies = Object.entries(createRequire(import.meta.url).cache).filter(([path]) =>
    path.endsWith("/@pulumi/pulumi/output.js"),
  );
  return [pulumi.Output, ...copies.map(([, module]) => (module?.exports as typeof pulumi).Output)];
}

export function follow<T>(program: () => T): T {
  hook.enable();
  outputClasses().forEach(followApplies);
  return origins.run("body", program);
}

export function currentOrigin(): Origin | undefined {
  return origins.getStore();
}

/** What would keep Node from exiting, if the program had a process to itself. */
export function pendingWork(): { name: string; origin: Origin }[] {
  const isReading = process.getActiveResourcesInfo().some((name) => /^(FSReq|Get\w+ReqWrap|CloseReq)/.test(name));
  const open = [...handles.values()].filter(({ handle }) => handle.hasRef());
  return isReading ? [...open, { name: "a file operation", origin: "apply" }] : open;
}
