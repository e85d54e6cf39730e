// The demo's own store, machines and port, so that it never touches a `local` environment that you deployed yourself.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdirSync, readdirSync, rmSync } from "node:fs";
import { createServer } from "node:net";
import { join } from "node:path";
import { root } from "./set-up.js";

const FIRST_PORT = 8080;
const PORTS_TO_TRY = 100;
/** Each demo has a folder here, named `<pid>-<port>-<environment>`, until it has cleaned up. */
const SANDBOXES = join(root, ".cutover/npm-start");

async function isFree(port) {
  // macOS lets a program listen on loopback while another listens on every interface.
  for (const host of process.platform === "linux" ? ["127.0.0.1"] : ["127.0.0.1", undefined]) {
    const server = createServer().listen({ port, host });
    try {
      await once(server, "listening");
      await once(server.close(), "close");
    } catch {
      return false;
    }
  }
  return true;
}

function isRunning(pid) {
  try {
    return pid !== process.pid && process.kill(pid, 0);
  } catch {
    return false;
  }
}

function sandbox(pid, port, environment) {
  const folder = join(SANDBOXES, `${pid}-${port}-${environment}`);
  // HAProxy's socket needs a short path.
  const machines = environment === "fleet" ? `/var/tmp/cutover-demo-${pid}-${port}` : folder;
  const own = { LOCAL_PORT: String(port), DEPLOY_STATE: join(folder, "state"), CUTOVER_LOCAL_DIR: machines };
  let child = null;

  /** Runs the real CLI, and returns its exit code. */
  async function cutover(args, output = "inherit") {
    // In a group of its own, it hears a Ctrl-C once, from `interrupt`. A second signal would end it at once.
    child = spawn(process.execPath, [join(root, "dist/cutover.js"), ...args], {
      cwd: root,
      env: {
        ...process.env,
        ...own,
        CUTOVER_ENV: environment,
        GITHUB_OUTPUT: undefined,
        GITHUB_STEP_SUMMARY: undefined,
      },
      detached: true,
      stdio: ["ignore", output, output],
    });
    const [code] = await once(child, "exit");
    return code;
  }

  return {
    pid,
    port,
    folder,
    machines,
    cutover,
    interrupt: () => child?.kill("SIGINT"),
    /** Whether all is gone. If not, the folder stays for the next demo to try again. */
    async destroy(output) {
      const code = await cutover(["destroy", "--yes", "--lock-wait", "1m"], output);
      const records = join(machines, `cutover-${process.geteuid()}`);
      const isGone = code === 0 && (!existsSync(records) || readdirSync(records).length === 0);
      if (isGone) for (const path of [machines, folder]) rmSync(path, { recursive: true, force: true });
      return isGone;
    },
  };
}

function sandboxes() {
  const names = existsSync(SANDBOXES) ? readdirSync(SANDBOXES).filter((name) => /^\d+-\d+-\w+$/.test(name)) : [];
  return names
    .map((name) => name.split("-"))
    .map(([pid, port, environment]) => sandbox(Number(pid), Number(port), environment));
}

export async function removeKilledDemos() {
  for (const earlier of sandboxes().filter(({ pid }) => !isRunning(pid))) {
    console.log("Cleaning up after a demo that was killed");
    if (!(await earlier.destroy("ignore"))) console.log(`That failed. Its records are in ${earlier.folder}.`);
  }
}

/** On LOCAL_PORT or 8080, or the next free port. */
export async function createSandbox(environment) {
  const first = Number(process.env.LOCAL_PORT || FIRST_PORT);
  const claimed = sandboxes().map(({ port }) => port);
  for (let port = first; port < first + PORTS_TO_TRY; port++) {
    if (claimed.includes(port) || !(await isFree(port))) continue;
    const created = sandbox(process.pid, port, environment);
    mkdirSync(created.folder, { recursive: true });
    if (created.machines !== created.folder) mkdirSync(created.machines, { mode: 0o700 });
    return created;
  }
  throw new Error(`No port from ${first} on is free. Set LOCAL_PORT to one that is.`);
}
