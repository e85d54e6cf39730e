// Catches what the user's config, hooks and checks print, since they run in this process.
import childProcess from "node:child_process";
import fs from "node:fs";
import { syncBuiltinESMExports } from "node:module";
import { StringDecoder } from "node:string_decoder";
import { maskedLines, type MaskedStream } from "../system/masked-stream.js";
import { interceptWrites } from "../system/stdio.js";

const STDOUT = 1;
const STDERR = 2;

/** Turns the user's writes into masked lines. It passes none on until `release` is called. */
export class LineBuffer {
  readonly #decoder = new StringDecoder();
  readonly #lines: MaskedStream;
  #held: string | null = "";

  constructor(onLine: (line: string) => void) {
    this.#lines = maskedLines(onLine);
  }

  add(chunk: Buffer): void {
    const text = this.#decoder.write(chunk);
    if (this.#held === null) this.#lines.write(text);
    else this.#held += text;
  }

  release(): void {
    const held = this.#held ?? "";
    this.#held = null;
    this.#lines.write(held);
  }

  end(): void {
    this.release();
    this.#lines.flush();
  }
}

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

/**
 * Keeps stdout for the result alone. Node cannot point a file descriptor elsewhere, so each way to reach it is diverted.
 * Writes to process.stdout and process.stderr go to `receive`. A child process or a logger that uses descriptor 1 gets 2.
 */
export function divertWrites(receive: (stream: "stdout" | "stderr", chunk: Buffer) => void): void {
  interceptWrites(receive);
  rewriteArguments(childProcess.ChildProcess.prototype, ["spawn"], withoutOurStdout);
  rewriteArguments(childProcess, ["spawnSync", "execSync", "execFileSync"], withoutOurStdout);
  rewriteArguments(fs, ["write", "writeSync", "writeFileSync"], (fd, index) =>
    index === 0 && fd === STDOUT ? STDERR : fd,
  );
  syncBuiltinESMExports();
}
