// Runs one machine's command, saves its output and records how it ended. It never restarts the command. It lives until
// the machine is removed, so that the number of its process group cannot pass to another process.
import { once } from "node:events";
import { existsSync } from "node:fs";
import type { ResultPromise } from "execa";
import { codeOf, messageOf } from "../../contracts/errors.js";
import { waitAtMost } from "../../system/deadline.js";
import { execa } from "../../system/execa.js";
import { identifyProcess } from "../../system/processes.js";
import { registerSecret } from "../../system/secrets.js";
import { answerParent, receiveOrders, STARTED } from "./detached.js";
import { saveOutput } from "./machine-log.js";
import { withTether, type SupervisorOrders } from "./machines.js";
import { machineRecords } from "./records.js";

/** The command's children may hold its output open long after it has ended. */
const LAST_OUTPUT_MS = 200;

const { site, id, directory, command, env, secrets } = (await receiveOrders()) as SupervisorOrders;
const [program = "", ...args] = command;
const records = machineRecords(site, id);

function whyNotStarted(error: unknown): string {
  if (!existsSync(directory)) return `could not be started: the folder ${directory} does not exist`;
  if (codeOf(error) === "ENOENT") return `could not be started: the command "${program}" was not found`;
  if (codeOf(error) === "EACCES") return `could not be started: "${program}" is not executable`;
  return `could not be started: ${messageOf(error)}`;
}

/** A server that exits without an error has nearly always put itself in the background. */
function whyExited(code: number): string {
  const advice = ", but its command must stay in the foreground and not start a daemon (for nginx, `daemon off;`)";
  return `exited with code ${code}${code === 0 ? advice : ""}`;
}

async function whyEnded(app: ResultPromise): Promise<string> {
  if (app.pid === undefined) return whyNotStarted((await app).cause);
  await once(app, "exit");
  await waitAtMost(LAST_OUTPUT_MS, app);
  return app.signalCode ? `was killed by ${app.signalCode}` : whyExited(app.exitCode ?? 0);
}

/** `ended` resolves to the reason, once the command has ended. */
function start(): { pid: number | undefined; ended: Promise<string> } {
  try {
    const app = withTether(records.folder, (tether) =>
      execa(program, args, {
        cwd: directory,
        env: { PWD: directory, ...env },
        // execa takes any file descriptor, but its types name only those up to 9.
        stdio: ["ignore", "pipe", "pipe", ...(tether as ("ignore" | 9)[])],
        buffer: false,
        // The app may take its time to stop. Whoever removes the machine decides when to kill it.
        forceKillAfterDelay: false,
      }),
    );
    const ended = whyEnded(app);
    saveOutput(records.folder, [app.stdout, app.stderr]);
    process.on("SIGTERM", () => {
      app.kill("SIGTERM");
      void ended.then(() => process.exit());
    });
    return { pid: app.pid, ended };
  } catch (error) {
    return { pid: undefined, ended: Promise.resolve(whyNotStarted(error)) };
  }
}

// From here on a removal finds this process by its marker. One that began earlier has left its trace in the records.
if (records.read("condemned") || !records.read("machine")) process.exit(1);

secrets.forEach(registerSecret);
const { pid, ended } = start();
records.write("processes", { supervisor: identifyProcess(process.pid), app: pid ? identifyProcess(pid) : null });
records.keepFresh();
answerParent(STARTED);
records.write("stopped", { reason: await ended });
