// The command's memory while a hook prints 500 MB, with stderr a pipe.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { text } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { executablePath } from "../../src/system/paths.js";
import { code } from "../../test/support/config-text.js";
import { OWN_MEMORY_MB, sampleMemory } from "../support/own-memory.js";
import type { Row } from "../support/report.js";
import { atEnd, newSite } from "../support/rig.js";

const BYTES = 500e6;
const LINE = "a line of a hook's output ".repeat(4).slice(0, 99);
const SLOW_BYTES_PER_MS = 5000;

const lines = ["sh", "-c", `yes "${LINE}" | head -c ${BYTES}`];
const endlessLine = ["sh", "-c", `head -c ${BYTES} /dev/zero | tr '\\0' x`];
/** It gives way after each 100 kB, as a function hook must. */
const calling = (print: string) =>
  code(`async ({ log }) => {
    for (let line = 0; line < ${BYTES / 100}; line++) {
      ${print}(${JSON.stringify(LINE)});
      if (line % 1000 === 0) await new Promise(setImmediate);
    }
  }`);

interface Flood {
  hook: unknown;
  /** One that has stopped reads nothing until the result is on stdout. */
  reader: "fast" | "slow" | "stopped";
  json?: boolean;
}

const FLOODS: Record<string, Flood> = {
  lines: { hook: lines, reader: "fast" },
  "lines, slow reader, `--json`": { hook: lines, reader: "slow", json: true },
  "lines, stopped reader, `--json`": { hook: lines, reader: "stopped", json: true },
  "one endless line": { hook: endlessLine, reader: "fast" },
  "a function's `log`, slow reader": { hook: calling("log"), reader: "slow" },
  "a function's `console.log`, stopped reader": { hook: calling("console.log"), reader: "stopped" },
};

async function measure(name: string, { hook, reader, json }: Flood): Promise<Row> {
  // A lease this short is lost, and the deploy with it, if the flood holds up the heartbeat.
  const { project } = await newSite("local", {
    environment: { hooks: { migrate: { run: hook, timeout: "1h" } }, lease: "10s" },
  });
  const words = [executablePath("cutover"), "deploy", "v1", ...(json ? ["--json"] : [])];
  const child = spawn(process.execPath, words, { cwd: project.directory, env: project.env, detached: true });
  atEnd(() => child.kill("SIGKILL"));
  const exited = once(child, "exit");
  // Node discards the output of a child that has exited, if nothing listens for it.
  child.stderr.on("readable", () => undefined);

  async function read(): Promise<number> {
    if (reader === "stopped") await once(child.stdout, "readable");
    let [bytes, owedMs] = [0, 0];
    for await (const chunk of child.stderr) {
      bytes += chunk.length;
      if (reader === "slow") owedMs += chunk.length / SLOW_BYTES_PER_MS;
      if (owedMs < 10) continue;
      await sleep(owedMs);
      owedMs = 0;
    }
    return bytes;
  }

  const isRunning = () => child.exitCode === null && child.signalCode === null;
  const [samples, bytes, result] = await Promise.all([sampleMemory(child.pid!, isRunning), read(), text(child.stdout)]);
  await exited;
  if (child.exitCode !== 0) throw new Error(`The deploy with ${name} exited ${child.exitCode}:\n${result}`);
  return {
    title: `Own memory in a flood: ${name}`,
    measured: `${Math.round(bytes / 1e6)} MB reached stderr`,
    ...{ value: Math.max(...samples), unit: "MB", target: OWN_MEMORY_MB },
  };
}

/** Side by side, because nothing is timed. */
export function flood(): Promise<Row[]> {
  return Promise.all(Object.entries(FLOODS).map(([name, given]) => measure(name, given)));
}
