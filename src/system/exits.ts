// Stops a placeholder where it would leave the process: at a connection, and at the start of a program. This holds however
// the config's code came by it. Node has no hook for either, so its functions are wrapped.
import childProcess from "node:child_process";
import http2 from "node:http2";
import { syncBuiltinESMExports } from "node:module";
import { Socket } from "node:net";
import type { Writable } from "node:stream";
import { inspect } from "node:util";
import { asConfigCode, currentEvaluation, mayHavePlaceholder, unsetIn } from "./placeholders.js";
import { assertNoPlaceholder } from "./unset-secrets.js";

type Call = (...args: unknown[]) => unknown;

const wrappers = new WeakSet<Call>();

/** Has `guard` take the calls that the config's code makes. Those of cutover, and of a program that uses it, pass by. */
function wrap<T extends object>(
  owner: T,
  name: string,
  guard: (call: Call, args: unknown[], self: T) => unknown,
): void {
  const original = Reflect.get(owner, name) as Call;
  if (wrappers.has(original)) return;
  const apply = (_: Call, self: T, args: unknown[]): unknown => {
    const call: Call = (...given) => original.apply(self, given);
    return mayHavePlaceholder() ? guard(call, args, self) : call(...args);
  };
  const wrapper = new Proxy(original, { apply });
  wrappers.add(wrapper);
  Reflect.set(owner, name, wrapper);
}

const textOf = (data: unknown): unknown =>
  ArrayBuffer.isView(data) ? Buffer.from(data.buffer, data.byteOffset, data.byteLength).toString("latin1") : data;

const isWhole = (data: unknown): boolean => unsetIn(data).length === 0;

function guardWrite(write: Call, args: unknown[], socket: Writable): unknown {
  try {
    if (socket !== process.stdout && socket !== process.stderr) assertNoPlaceholder("A request", textOf(args[0]));
  } catch (error) {
    return socket.destroy(error as Error);
  }
  return write(...args);
}

/** HTTP/2, which gRPC uses, writes past its socket. */
function guardHttp2(connect: Call, args: unknown[]): unknown {
  const session = connect(...args) as http2.ClientHttp2Session;
  wrap(session, "request", (request, given) => {
    assertNoPlaceholder("A request", given[0]);
    const stream = request(...given) as Writable;
    for (const name of ["write", "end"]) wrap(stream, name, guardWrite);
    return stream;
  });
  return session;
}

/** An error would keep the config from loading, and so from going back. A server would have answered like this. */
function guardFetch(fetch: Call, args: unknown[]): unknown {
  if (!currentEvaluation() || isWhole(inspect(args, { depth: 4, maxStringLength: null }))) return fetch(...args);
  return Promise.resolve(Response.json({ error: "A secret is not set." }, { status: 401 }));
}

// A program may have no use for a variable that it inherits, so it is started without those that hold a placeholder.
function guardSpawn(spawn: Call, [given]: unknown[]): unknown {
  const options = given as { args?: string[]; envPairs?: string[] };
  assertNoPlaceholder("A command", options.args);
  return spawn({ ...options, envPairs: options.envPairs?.filter(isWhole) });
}

function guardSpawnSync(spawn: Call, args: unknown[]): unknown {
  const command = args.filter((part) => typeof part === "string" || Array.isArray(part));
  const options = args.find((part) => part && !command.includes(part as string)) as
    childProcess.SpawnSyncOptions | undefined;
  assertNoPlaceholder("A command", [command, textOf(options?.input)]);
  const env = Object.fromEntries(Object.entries(options?.env ?? process.env).filter(isWhole));
  return spawn(...command, { ...options, env });
}

/** Comes before any config is evaluated, since `const { execSync } = require(…)` keeps the function that it found. */
export function guardSyncCommands(): void {
  for (const name of ["spawnSync", "execSync", "execFileSync"]) wrap(childProcess, name, guardSpawnSync);
}

/** Comes only once a secret has turned out to be unset. */
export function guardExits(): void {
  wrap(http2, "connect", guardHttp2);
  for (const name of ["write", "end"]) wrap(Socket.prototype, name, guardWrite);
  wrap(globalThis, "fetch", guardFetch);
  wrap(childProcess.ChildProcess.prototype, "spawn", guardSpawn);
  syncBuiltinESMExports();
}

/** The same function, with all that it starts under guard. */
export function guarded(code: Call): Call {
  return new Proxy(code, {
    apply: (_, self, args: unknown[]) => asConfigCode(() => code.apply(self, args)),
    // A check is recognised by its source.
    get: (_, name): unknown => (name === "toString" ? () => String(code) : Reflect.get(code, name)),
  });
}
