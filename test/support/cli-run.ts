import { spawn } from "node:child_process";
import { sendSignal } from "../../src/system/processes.js";
import { until } from "./until.js";

export interface Finished {
  /** Null if a signal ended it. */
  code: number | null;
  signal: NodeJS.Signals | null;
  /** The JSON document on stdout, or null if there is none. */
  result: ReturnType<typeof JSON.parse>;
  stdout: string;
  stderr: string;
}

export type Running = ReturnType<typeof startCommand>;

function parse(text: string) {
  try {
    return JSON.parse(text);
  } catch {
    return null;
  }
}

/** Starts a command as the leader of a process group of its own. */
export function startCommand([program, ...args]: string[], options: { cwd: string; env: NodeJS.ProcessEnv }) {
  const child = spawn(program, args, { ...options, detached: true, stdio: ["ignore", "pipe", "pipe"] });
  const output = { stdout: "", stderr: "" };
  let isOver = false;
  child.stdout.setEncoding("utf8").on("data", (text) => (output.stdout += text));
  child.stderr.setEncoding("utf8").on("data", (text) => (output.stderr += text));
  const finished = new Promise<Finished>((resolve, reject) => {
    child.on("error", reject);
    // An orphan of a killed command may keep the pipes open.
    child.on("exit", (_code, signal) => {
      if (signal) setTimeout(() => [child.stdout, child.stderr].forEach((pipe) => pipe.destroy()), 200);
    });
    child.on("close", (code, signal) => {
      isOver = true;
      resolve({ code, signal, result: parse(output.stdout), ...output });
    });
  });
  const isRunning = () => child.exitCode === null && child.signalCode === null;

  return {
    pid: child.pid!,
    finished,
    /** What it has printed so far. */
    output,
    isRunning,
    /** Waits for a line on stderr, and returns it. Fails at once if the command ends without one. */
    waitFor: (pattern: string | RegExp) =>
      until(`stderr shows ${pattern}`, () => {
        const lines = output.stderr.split("\n");
        const found = lines.find((line) => (typeof pattern === "string" ? line.includes(pattern) : pattern.test(line)));
        if (!found && isOver) throw new Error(`The command ended without printing ${pattern}:\n${output.stderr}`);
        return found;
      }),
    /** Signals the command alone. */
    kill: (signal: NodeJS.Signals = "SIGKILL") => void child.kill(signal),
    /** Signals its process group, as a terminal or a CI runner does. */
    killGroup: (signal: NodeJS.Signals = "SIGKILL") => void (isRunning() && sendSignal(-child.pid!, signal)),
  };
}
