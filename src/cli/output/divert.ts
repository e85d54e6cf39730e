// The config, hooks and checks run in this process, and stdout must hold the result alone. Node cannot point a file
// descriptor elsewhere, so each way to it is diverted.
import childProcess from "node:child_process";
import fs from "node:fs";
import { syncBuiltinESMExports } from "node:module";

const STDOUT = 1;
const STDERR = 2;

function rewriteArguments(
  owner: object,
  names: string[],
  rewrite: (argument: unknown, index: number) => unknown,
): void {
  for (const name of names) {
    const original = Reflect.get(owner, name) as (...args: unknown[]) => unknown;
    Reflect.set(
      owner,
      name,
      new Proxy(original, { apply: (target, self, args) => target.apply(self, args.map(rewrite)) }),
    );
  }
}

function withoutOurStdout(options: unknown): unknown {
  if (typeof options !== "object" || options === null || !("stdio" in options)) return options;
  const given = options.stdio === "inherit" ? ["inherit", "inherit", "inherit"] : options.stdio;
  if (!Array.isArray(given)) return options;
  const isOurStdout = (target: unknown, index: number): boolean =>
    target === STDOUT || target === process.stdout || (target === "inherit" && index === STDOUT);
  return { ...options, stdio: given.map((target: unknown, index) => (isOurStdout(target, index) ? STDERR : target)) };
}

/** Writes to the two streams go to `receive`. Child processes, and loggers that use the descriptor, get stderr. */
export function divertWrites(receive: (stream: "stdout" | "stderr", chunk: Buffer) => void): void {
  for (const name of ["stdout", "stderr"] as const) {
    process[name].write = (chunk: string | Uint8Array, ...rest: unknown[]): boolean => {
      const encoding = rest.find((argument) => typeof argument === "string") as BufferEncoding | undefined;
      receive(name, typeof chunk === "string" ? Buffer.from(chunk, encoding) : Buffer.from(chunk));
      const done = rest.at(-1);
      if (typeof done === "function") process.nextTick(done);
      return true;
    };
  }
  rewriteArguments(childProcess.ChildProcess.prototype, ["spawn"], withoutOurStdout);
  rewriteArguments(childProcess, ["spawnSync", "execSync", "execFileSync"], withoutOurStdout);
  rewriteArguments(fs, ["write", "writeSync", "writeFileSync"], (fd, index) =>
    index === 0 && fd === STDOUT ? STDERR : fd,
  );
  syncBuiltinESMExports();
}
