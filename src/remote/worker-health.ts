// What is wrong with a machine's workers, supposing that they are meant to run.
import type { Container, Inspection, WorkerExit } from "./inspection.js";
import type { Log } from "./logs.js";

/** A worker may crash a few times after a reboot, while the network or a database is not up yet. */
const MANY_CRASHES = 5;
/** A worker that has run for this long has got over its crashes. */
const RECOVERED_MS = 15 * 60_000;
const LONG_AGO_MS = 24 * 3_600_000;
/** A worker may exit with 0 now and then to be started afresh, but not this soon after its start. */
const TOO_SOON_MS = 10_000;

const PREFIX = "cutover-worker-";

export interface WorkerProblem {
  /** It continues "1.4.2 has the address, but ". */
  message: string;
  /** The log that says more. */
  log: Log | null;
}

function whileRestarting({ RestartCount, State }: Container): string | null {
  const ranMs = Date.parse(State.FinishedAt) - Date.parse(State.StartedAt);
  if (RestartCount < 2 || (State.ExitCode === 0 && ranMs > TOO_SOON_MS)) return null;
  const how = State.OOMKilled ? "running out of memory" : `exiting with code ${State.ExitCode}`;
  return `keeps ${how}, and has been restarted ${RestartCount} times`;
}

function whileRunning({ RestartCount, uptimeMs }: Container, exits: WorkerExit[], nowMs: number): string | null {
  // Docker counts restarts from the last time that the worker was started by hand, so any earlier exits are left out.
  const known = RestartCount > 0 ? exits.slice(-RestartCount) : [];
  const isHarmless = ({ exitCode, atMs }: WorkerExit): boolean => exitCode === "0" || nowMs - atMs > LONG_AGO_MS;
  const last = known.at(-1);
  if (!last || isHarmless(last) || Math.max(uptimeMs, nowMs - last.atMs) > RECOVERED_MS) return null;
  const harmless = known.filter(isHarmless).length;
  // Exits that Docker has forgotten count as crashes, unless this worker is known to exit on purpose.
  const crashes = harmless > 0 ? known.length - harmless : RestartCount;
  return crashes < MANY_CRASHES ? null : `has crashed ${crashes} times, last with exit code ${last.exitCode}`;
}

/** The result continues "the worker jobs ". */
function troubleOf(worker: Container, exits: WorkerExit[], nowMs: number): string | null {
  if (worker.State.Status === "restarting") return whileRestarting(worker);
  if (worker.State.Status !== "running") return "is not running";
  const ownExits = exits.filter(({ name }) => name === worker.Name);
  return whileRunning(worker, ownExits, nowMs);
}

export function findWorkerProblem({ workerCount, workerExits, containers, nowMs }: Inspection): WorkerProblem | null {
  if (workerCount === 0) return null;
  if (workerExits === null)
    return { message: "Docker, which runs its workers, is down", log: { kind: "unit", name: "docker" } };
  const workers = containers.filter(({ Name }) => Name.startsWith(PREFIX));
  for (const worker of workers) {
    const trouble = troubleOf(worker, workerExits, nowMs);
    if (trouble === null) continue;
    return {
      message: `the worker ${worker.Name.slice(PREFIX.length)} ${trouble}`,
      log: worker.State.Status === "created" ? null : { kind: "container", name: worker.Name },
    };
  }
  return workers.length < workerCount ? { message: "a worker's container has been removed", log: null } : null;
}
