// Runs a CommonJS bundle from the bytecode that V8 made of it last time, which halves the start-up. Node 20 cannot do that
// by itself. The cache holds our own code and no value of a run, and everything works without it.
import { mkdirSync, readFileSync, renameSync, rmSync, statSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { dirname, join } from "node:path";
import { pathToFileURL } from "node:url";
import { Script } from "node:vm";
import { crc32 } from "node:zlib";
import { cacheDirectory } from "../system/paths.js";

const CHECKSUM_BYTES = 4;

const fileFor = (name: string): string => join(cacheDirectory(), "code", name);

/** V8 trusts what it is given: it would crash on a damaged file, and run one that another user has planted. */
function recall(name: string): Buffer | undefined {
  try {
    const file = fileFor(name);
    if (statSync(file).uid !== process.geteuid?.()) return undefined;
    const stored = readFileSync(file);
    const bytecode = stored.subarray(CHECKSUM_BYTES);
    return stored.readUInt32BE() === crc32(bytecode) ? bytecode : undefined;
  } catch {
    return undefined;
  }
}

function remember(name: string, script: Script): void {
  try {
    const file = fileFor(name);
    const draft = `${file}.${process.pid}`;
    mkdirSync(dirname(file), { recursive: true, mode: 0o700 });
    const bytecode = script.createCachedData();
    const checksum = Buffer.alloc(CHECKSUM_BYTES);
    checksum.writeUInt32BE(crc32(bytecode));
    try {
      writeFileSync(draft, Buffer.concat([checksum, bytecode]), { mode: 0o600, flag: "wx" });
      renameSync(draft, file);
    } finally {
      rmSync(draft, { force: true });
    }
  } catch {
    // The next run compiles again.
  }
}

/** The bundle gets `require`, and its own URL as `bundleUrl`. */
export function runCompiled(bundle: string, profile: string): void {
  const source = readFileSync(bundle);
  const name = [process.version, process.arch, source.length, crc32(source), profile].join("-");
  const cachedData = recall(name);
  const script = new Script(`(function (require, bundleUrl) {${source.toString()}\n})`, {
    filename: bundle,
    cachedData,
  });
  if (!cachedData || script.cachedDataRejected) process.once("exit", () => remember(name, script));
  const start = script.runInThisContext() as (require: NodeJS.Require, bundleUrl: string) => void;
  start(createRequire(bundle), pathToFileURL(bundle).href);
}
