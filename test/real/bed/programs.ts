// The programs that the bed runs. Each gets an environment of its own, with nothing of the test's.
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { until } from "../../support/until.js";

export const ENV = { PATH: "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", HOME: "/root" };

/** For programs that take milliseconds. */
export function runNow(program: string, args: string[], input?: string): string {
  return execFileSync(program, args, { env: ENV, input, stdio: "pipe", encoding: "utf8" });
}

/** Runs `ip` commands, in the bed's own network namespace or in a named one. */
export function ip(commands: string[], namespace?: string): void {
  runNow("ip", [...(namespace ? ["-n", namespace] : []), "-batch", "-"], `${commands.join("\n")}\n`);
}

export async function run(program: string, args: string[], input = "") {
  const child = spawn(program, args, { env: ENV });
  child.stdin.on("error", () => {}).end(input);
  const output = { stdout: "", stderr: "" };
  for (const name of ["stdout", "stderr"] as const)
    child[name].setEncoding("utf8").on("data", (text) => (output[name] += text));
  const [code] = await once(child, "close");
  return { code: code as number | null, ...output };
}

/** Resolves once the server has printed what `ready` matches. */
export async function startServer(program: string, args: string[], ready: RegExp, env = {}) {
  const child = spawn(program, args, { env: { ...ENV, ...env }, stdio: ["ignore", "pipe", "pipe"] });
  const exit = once(child, "exit");
  let log = "";
  for (const pipe of [child.stdout, child.stderr]) pipe.on("data", (text) => (log += text));
  await until(`${program} is ready`, () => {
    if (child.exitCode !== null) throw new Error(`${program} ended:\n${log}`);
    return ready.test(log);
  });
  return {
    log: () => log,
    async stop() {
      child.kill("SIGKILL");
      await exit;
    },
  };
}
