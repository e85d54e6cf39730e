// Finds the placeholders of unset secrets that part of a config holds, or that a function in it would use.
import { Session } from "node:inspector";
import { inspect, types } from "node:util";
import { runInThisContext } from "node:vm";
import { placeholdersIn } from "../system/unset-secrets.js";

/** The nearest come first, so these end a search only once it has strayed into a library. */
const MOST_FUNCTIONS = 100;
const MOST_OBJECTS = 2000;

/** A variable and the properties read from it, such as `settings.db.password`. */
const REFERENCE = /(?<![\w$]|[^.]\.)[A-Za-z_$][\w$]*(?:\??\.[A-Za-z_$][\w$]*)*/g;
/** What the config's loader puts in place of `import()` and `require`. They lead back to the whole config. */
const LOADER = ["jitiImport", "jitiESMResolve", "require"];
const HANDOVER = "cutover.inspected";

type Scope = Record<string, unknown>;

const isObject = (value: unknown): value is Scope => Object(value) === value;

/** The variables that a function can see, innermost first. Only a debugger is told; this one opens no port. */
function scopesOf(inspected: unknown): Scope[] {
  const shelf = runInThisContext("globalThis") as Scope;
  const session = new Session();
  session.connect();
  try {
    shelf[HANDOVER] = inspected;
    let scopes: { description: string; object: Scope }[] = [];
    // Within one thread, each call is answered before it returns.
    session.post("Runtime.evaluate", { expression: `globalThis["${HANDOVER}"]` }, (_, { result }) => {
      session.post("Runtime.getProperties", { objectId: result.objectId ?? "", ownProperties: true }, (_, found) => {
        const objectId = found.internalProperties?.find(({ name }) => name === "[[Scopes]]")?.value?.objectId;
        if (objectId === undefined) return;
        const functionDeclaration = `function () { globalThis["${HANDOVER}"] = this; }`;
        session.post("Runtime.callFunctionOn", { objectId, functionDeclaration }, () => {
          scopes = Array.from(shelf[HANDOVER] as typeof scopes);
        });
      });
    });
    return scopes.filter(({ description }) => description !== "Global").map(({ object }) => object);
  } finally {
    Reflect.deleteProperty(shelf, HANDOVER);
    session.disconnect();
  }
}

/** A function shares its scopes with its neighbours, so only what its own text names counts. */
function capturedBy(inspected: unknown): unknown[] {
  const scopes = scopesOf(inspected);
  const references = new Set(Function.prototype.toString.call(inspected).match(REFERENCE));
  return [...references].flatMap((reference) => {
    const [name = "", ...properties] = reference.split(/\??\./);
    if (LOADER.includes(name)) return [];
    let value = scopes.find((scope) => Object.hasOwn(scope, name))?.[name];
    for (const property of properties) {
      const own = isObject(value) ? Object.getOwnPropertyDescriptor(value, property) : undefined;
      if (!own) break;
      // A getter is searched and not called. It, or a method, may read the rest of its object.
      const next: unknown = Reflect.get(own, "get") ?? own.value;
      if (typeof next === "function" && /\bthis\b/.test(Function.prototype.toString.call(next))) break;
      value = next;
    }
    return value;
  });
}

/** Runs none of the user's code. */
function partsOf(value: object): unknown[] {
  if (types.isUint8Array(value)) return [Buffer.from(value).toString("latin1")];
  if (types.isMap(value) || types.isSet(value)) return [...value];
  if (value instanceof URL || value instanceof URLSearchParams || value instanceof Headers) return [inspect(value)];
  return Object.entries(Object.getOwnPropertyDescriptors(value)).flatMap(([key, own]): unknown[] => [
    key,
    Reflect.get(own, "get") ?? own.value,
  ]);
}

/** Asking the debugger is slow, and searches overlap. Variables cannot change until the synchronous tracing is over. */
const captured = new Map<unknown, unknown[]>();

function capturedOnce(inspected: unknown): unknown[] {
  if (captured.size === 0) queueMicrotask(() => captured.clear());
  const values = captured.get(inspected) ?? capturedBy(inspected);
  captured.set(inspected, values);
  return values;
}

/** The calls of `secret` whose placeholders are within reach of `root`. */
export function placeholdersWithin(root: unknown): number[] {
  const calls: number[] = [];
  const left = { functions: MOST_FUNCTIONS, objects: MOST_OBJECTS };
  const queue = new Set([root]);
  for (const value of queue) {
    if (typeof value === "string") calls.push(...placeholdersIn(value));
    else if (typeof value === "function" && left.functions-- > 0)
      for (const part of capturedOnce(value)) queue.add(part);
    else if (typeof value === "object" && value !== null && left.objects-- > 0)
      for (const part of partsOf(value)) queue.add(part);
  }
  return [...new Set(calls)];
}
