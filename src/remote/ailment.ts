// What is wrong with a machine's workers, supposing that they are meant to run.
import * as z from "zod";
import { parseJson } from "../system/attempts.js";
import { sh } from "../system/sh.js";
import { WORKER_COUNT, type Source } from "./machine.js";

/** Fewer may follow a reboot, while the network or a database is not up yet. */
const MANY_CRASHES = 5;
/** A worker that has run for this long has got over its crashes. */
const RECOVERED_MS = 15 * 60_000;
const LONG_AGO_MS = 24 * 3_600_000;
/** A worker may exit with 0 now and then to be started afresh, but not this soon. */
const TOO_SOON_MS = 10_000;

const DEATHS = JSON.stringify({ type: ["container"], event: ["die"], label: ["cutover.role=worker"] });

/**
 * Prints lines for `ailmentOf`. Docker counts a container's restarts, but forgets its exit code as soon as it runs again.
 * Its last 256 events have the codes and their times.
 */
export const LOOK_AT_WORKERS = sh`
  workers=$(cat ${WORKER_COUNT} 2>/dev/null || echo 0)
  echo "workers $workers"
  if [ "$workers" != 0 ] && systemctl -q is-active docker; then
    api events -m 10 -G -d since=1 -d "until=$(date +%s.%N)" --data-urlencode ${`filters=${DEATHS}`}
    printf '%s\n' "$reply" | sed -n 's/^{/death {/p'
    echo "docker answers"
  fi
`;

const death = z
  .object({ time: z.number(), Actor: z.object({ Attributes: z.object({ name: z.string(), exitCode: z.string() }) }) })
  .transform(({ time, Actor: { Attributes } }) => ({ ...Attributes, atMs: time * 1000 }));

type Death = z.output<typeof death>;

interface Worker {
  name: string;
  restarts: number;
  uptimeMs: number;
  state: { Status: string; ExitCode: number; OOMKilled: boolean; StartedAt: string; FinishedAt: string };
}

/** `message` continues "1.4.2 has the address, but ". `source` is what has lines that say more. */
export interface Ailment {
  message: string;
  source: Source | null;
}

/** Continues "the worker jobs ". `deaths` are its own, oldest first. */
function troubleOf({ restarts, state, uptimeMs }: Worker, deaths: Death[], nowMs: number): string | null {
  if (state.Status === "restarting") {
    const ranMs = Date.parse(state.FinishedAt) - Date.parse(state.StartedAt);
    if (restarts < 2 || (state.ExitCode === 0 && ranMs > TOO_SOON_MS)) return null;
    return `keeps ${state.OOMKilled ? "running out of memory" : `exiting with code ${state.ExitCode}`}, and has been restarted ${restarts} times`;
  }
  if (state.Status !== "running") return "is not running";
  // A death after which it was started by hand is not among its restarts.
  const known = restarts > 0 ? deaths.slice(-restarts) : [];
  const isHarmless = ({ exitCode, atMs }: Death): boolean => exitCode === "0" || nowMs - atMs > LONG_AGO_MS;
  const harmless = known.filter(isHarmless).length;
  // The restarts that Docker has forgotten were crashes, unless this worker is known to exit on purpose.
  const [last, crashes] = [known.at(-1), (harmless > 0 ? known.length : restarts) - harmless];
  if (!last || isHarmless(last) || crashes < MANY_CRASHES || Math.max(uptimeMs, nowMs - last.atMs) > RECOVERED_MS)
    return null;
  return `has crashed ${crashes} times, last with exit code ${last.exitCode}`;
}

/** `all` gives the lines that start with a word. */
export function ailmentOf(all: (word: string) => string[], containers: Worker[], nowMs: number): Ailment | null {
  const expected = Number(all("workers")[0] ?? 0);
  if (expected === 0) return null;
  if (all("docker").length === 0)
    return { message: "Docker, which runs its workers, is down", source: { kind: "unit", name: "docker" } };
  const deaths = all("death").flatMap((line) => death.safeParse(parseJson(line)).data ?? []);
  const workers = containers.filter(({ name }) => name.startsWith("cutover-worker-"));
  for (const worker of workers) {
    const { name, state } = worker;
    const trouble = troubleOf(
      worker,
      deaths.filter((one) => one.name === name),
      nowMs,
    );
    const source = state.Status === "created" ? null : ({ kind: "container", name } as const);
    if (trouble) return { message: `the worker ${name.replace("cutover-worker-", "")} ${trouble}`, source };
  }
  return workers.length < expected ? { message: "a worker's container has been removed", source: null } : null;
}
