// Whether a machine's boot has failed, from one look at cloud-init, systemd, Docker and the app's sockets.
import * as z from "zod";
import { sh } from "../system/sh.js";
import type { Condition } from "../contracts/remote.js";
import { parseJson } from "../system/attempts.js";
import { ailmentOf, LOOK_AT_WORKERS, type Ailment } from "./ailment.js";
import { API } from "./docker.js";
import { ENDING_OF, latestLine } from "./last-lines.js";
import { BOOT_LOG, LISTINGS, NO_BOOT_SCRIPT, type Source } from "./machine.js";

/** Restarts after which a unit or a container of the user's own counts as failed. One of the service's gets none. */
const MOST_RESTARTS = 2;
/** A container that has run for this long has got over its restarts. */
const SETTLED_MS = 30_000;
/** An app may open a second port first, such as one for its metrics. */
const OTHER_PORT_GRACE_MS = 8000;
const FULL_DISK_KIB = 4096;

const CONTAINER = `container {"name":{{json .Name}},"restarts":{{.RestartCount}},"state":{{json .State}},"labels":{{json .Config.Labels}}}`;

/** Each line of its output starts with the word that says what it is. The pipes run its parts side by side, and keep their lines whole. */
export const LOOK =
  API +
  LISTINGS +
  ENDING_OF +
  `of_workers() {\n${LOOK_AT_WORKERS}}\n` +
  sh`
    of_system() {
      echo "now $(date +%s)"
      [ ! -e /run/cloud-init/result.json ] || echo "booted $(tr -d '\n' </run/cloud-init/result.json)"
      if [ -e ${NO_BOOT_SCRIPT} ] && systemctl -q is-active docker && command -v nft >/dev/null; then echo "ready docker"; fi
      echo "doing $(ending_of ${BOOT_LOG})"
      df -Pk / /var/lib/docker 2>/dev/null | awk 'NR > 1 { print "free", $4 }'
      for name in $(units); do
        echo "unit $name $(systemctl show -p ActiveState -p SubState -p NRestarts -p ExecMainStatus "$name" | tr '\n' ' ')"
      done
    }
    of_app() {
      first() { printf %s "$reply" | grep -o "$1" | sed 's/.*://; q'; }
      api containers/cutover-app/json
      net=/proc/$(first '"Pid":[0-9][0-9]*')/net
      cat "$net/tcp" "$net/tcp6" 2>/dev/null | awk '$4 == "0A" { print "listens", $2 }'
      api "images/$(first '"Image":"sha256:[0-9a-f]*')/json"
      printf %s "$reply" | grep -o '"[0-9]*/tcp"' | sed 's/^/exposes /'
    }
    of_containers() {
      names=$(containers)
      [ -n "$names" ] || return 0
      if echo "$names" | grep -qx cutover-app; then of_app; fi | { docker inspect --format ${CONTAINER} $names || true; cat; }
    }
    of_workers | { of_containers </dev/null | { of_system </dev/null; cat; }; cat; }
  `;

const container = z.object({
  name: z.string().transform((name) => name.replace(/^\//, "")),
  restarts: z.number(),
  state: z.object({
    Status: z.string(),
    ExitCode: z.number(),
    OOMKilled: z.boolean(),
    StartedAt: z.string(),
    FinishedAt: z.string(),
  }),
  labels: z.record(z.string(), z.string()).nullable(),
});

type Container = z.output<typeof container> & { uptimeMs: number };

const bootResult = z.object({ v1: z.object({ errors: z.array(z.string()) }) });

export type Fault = Omit<NonNullable<Condition["fault"]>, "lastLines"> & { source: Source };

const MEND = "Mend the release and deploy again. `cutover logs failed` shows more of its output.";

function unitFault(line: string): Fault | null {
  const [name = ""] = line.split(" ");
  const field = (key: string): string | undefined => new RegExp(` ${key}=(\\S+)`).exec(line)?.[1];
  const isRestarting = Number(field("NRestarts")) > MOST_RESTARTS && field("SubState") === "auto-restart";
  if (field("ActiveState") !== "failed" && !isRestarting) return null;
  const message = `the unit ${name} ${isRestarting ? "keeps restarting" : "failed"}, with exit code ${field("ExecMainStatus") ?? "0"}`;
  return { code: "unit-failed", message, hint: MEND, source: { kind: "unit", name } };
}

function containerFault({ name, restarts, state, labels, uptimeMs }: Container): Fault | null {
  const role = labels?.["cutover.role"];
  // A migration has a step of its own, and a worker is stopped while its release has no traffic.
  if (role === "migration" || state.Status === "created" || (role === "worker" && state.Status === "exited"))
    return null;
  const isRestarting =
    restarts > (role ? 0 : MOST_RESTARTS) && (state.Status === "restarting" || uptimeMs < SETTLED_MS);
  const hasExited = ["exited", "dead"].includes(state.Status) && (role !== undefined || state.ExitCode !== 0);
  if (!isRestarting && !hasExited) return null;
  const who = role ? `the ${name.replace(/^cutover-/, "").replace(/^worker-/, "worker ")}` : `the container ${name}`;
  const how = state.OOMKilled
    ? "ran out of memory"
    : state.Status === "running"
      ? "exited"
      : `exited with code ${state.ExitCode}`;
  const message = `${who} ${how}${isRestarting ? ", and keeps restarting" : ""}`;
  return { code: "container-failed", message, hint: MEND, source: { kind: "container", name } };
}

/** /proc gives an address as hex, in little-endian words. */
function socketOf(text: string): { port: number; isLoopback: boolean } {
  const [address = "", port = ""] = text.split(":");
  return { port: Number.parseInt(port, 16), isLoopback: /^(0{16}FFFF0000)?\w{6}7F$|^0{24}01000000$/.test(address) };
}

/** What stands between the proxy and the app, and whether waiting may mend it. */
function portTrouble(
  app: Container,
  listens: string[],
  exposes: string[],
): { doing: string; fault: Fault | null } | null {
  const port = Number(app.labels?.["cutover.port"]);
  const sockets = listens.map(socketOf);
  const open = [...new Set(sockets.flatMap((one) => (one.isLoopback ? [] : one.port)))];
  if (open.includes(port)) return null;
  const fault = (message: string, hint: string): Fault => ({
    code: "wrong-port",
    message,
    hint,
    source: { kind: "container", name: app.name },
  });
  if (sockets.some((one) => one.port === port)) {
    const doing = `the app listens on port ${port} of its container's loopback, where the proxy cannot reach it`;
    return { doing, fault: fault(doing, "Have it listen on 0.0.0.0.") };
  }
  if (open.length === 0) return { doing: `the app does not listen on port ${port} yet`, fault: null };
  const doing = `the app listens on port ${open.join(" and ")}, but service.port is ${port}`;
  const mayStillOpen = exposes.includes(`"${port}/tcp"`) || app.uptimeMs < OTHER_PORT_GRACE_MS;
  const hint = `Correct service.port. If the app opens port ${port} later, name that in the image's EXPOSE.`;
  return { doing, fault: mayStillOpen ? null : fault(doing, hint) };
}

export const DISK_FULL = {
  code: "disk-full" as const,
  message: "the machine's disk is full",
  hint: "Choose a machine with a larger disk, or make the image smaller.",
};

/** `output` is that of LOOK. */
export function judge(
  output: string,
): Omit<Condition, "fault" | "ailment"> & { fault: Fault | null; ailment: Ailment | null } {
  const all = (word: string): string[] =>
    output.split("\n").flatMap((line) => (line.startsWith(`${word} `) ? line.slice(word.length + 1) : []));
  const nowMs = Number(all("now")[0]) * 1000;
  const containers = all("container")
    .flatMap((line) => container.safeParse(parseJson(line)).data ?? [])
    .map((one) => ({ ...one, uptimeMs: nowMs - Date.parse(one.state.StartedAt) }));
  const result = bootResult.safeParse(parseJson(all("booted")[0] ?? "")).data;
  const module = result?.v1.errors[0] && (/^\('([\w-]+)'/.exec(result.v1.errors[0])?.[1] ?? "a module");
  const bootFault: Fault | null = module
    ? {
        code: "boot-failed",
        message: /^scripts.user$/.test(module) ? "the boot script failed" : `cloud-init failed in ${module}`,
        hint: MEND,
        source: { kind: "boot" },
      }
    : null;
  const app = containers.find(({ name, state }) => name === "cutover-app" && state.Status === "running");
  const port = app && portTrouble(app, all("listens"), all("exposes"));
  const fault = [bootFault, ...all("unit").map(unitFault), ...containers.map(containerFault), port?.fault].find(
    Boolean,
  );
  const isFull = all("free").some((kibibytes) => Number(kibibytes) < FULL_DISK_KIB);
  return {
    isBooted: result !== undefined || all("ready").length > 0,
    doing: port?.doing ?? (result ? null : `still booting: ${latestLine(all("doing")[0] ?? "")}`),
    fault: isFull ? { ...DISK_FULL, source: fault?.source ?? { kind: "boot" } } : (fault ?? null),
    ailment: ailmentOf(all, containers, nowMs),
  };
}
