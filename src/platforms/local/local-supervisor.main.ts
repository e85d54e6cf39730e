// Runs one machine's command, saves its output and records how it ended. It never restarts the command. It lives until
// the machine is removed, so that the number of its process group cannot pass to a stranger.
import { spawn } from "node:child_process";
import { existsSync } from "node:fs";
import { codeOf, messageOf } from "../../contracts/errors.js";
import { identifyProcess } from "../../system/processes.js";
import { registerSecret } from "../../system/secrets.js";
import { answerParent, receiveOrders, STARTED } from "./host.js";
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

/** `ended` gives the reason. */
function start(): { pid: number | undefined; ended: Promise<string> } {
  try {
    const app = withTether(records.folder, (tether) =>
      spawn(program, args, {
        cwd: directory,
        env: { ...process.env, PWD: directory, ...env },
        stdio: ["ignore", "pipe", "pipe", ...tether],
      }),
    );
    const ended = new Promise<string>((resolve) => {
      app.on("error", (error) => resolve(whyNotStarted(error)));
      app.on("exit", (code, signal) => {
        const report = (): void => resolve(signal ? `was killed by ${signal}` : whyExited(code ?? 0));
        app.on("close", report);
        setTimeout(report, LAST_OUTPUT_MS);
      });
    });
    saveOutput(
      records.folder,
      [app.stdout, app.stderr].filter((pipe) => pipe !== null),
    );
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
