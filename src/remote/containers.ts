// A release's containers. Every script is safe to repeat.
import { APP_PORT } from "../config/service.js";
import { sh } from "../system/sh.js";
import type { JsonObject } from "../contracts/json.js";
import type { Launch } from "../contracts/remote.js";
import { TAILS } from "./last-lines.js";
import { API, atOnce, matching, START_ALL } from "./docker.js";
import { pinned } from "./images.js";
import { createWithInit, INIT_LABEL } from "./init.js";
import { WORKER_COUNT } from "./machine.js";

export const LOG_ROTATION = { Type: "json-file", Config: { "max-size": "10m", "max-file": "3" } };
/** Such a container returns after a reboot, unless it was stopped or never started. */
export const UNLESS_STOPPED = { Name: "unless-stopped" };

/** An exit code. Stopped containers look like litter to `docker system prune`. */
export const WORKERS_REMOVED = 76;

type Role = "app" | "worker" | "migration";

function settingsFor({ spec, images, version }: Launch, release: string, role: Role, command?: string[]): JsonObject {
  const env = { PORT: spec.port, CUTOVER_VERSION: version, CUTOVER_RELEASE: release, ...spec.env };
  const port = `${spec.port}/tcp`;
  return {
    Image: pinned(spec.image, images),
    Entrypoint: spec.entrypoint,
    Cmd: command,
    Env: Object.entries(env).map((entry) => entry.join("=")),
    Labels: { "cutover.role": role, "cutover.port": String(spec.port), [INIT_LABEL]: String(spec.init ?? true) },
    // An image's STOPSIGNAL is meant for its web server.
    StopSignal: role === "app" ? spec.stopSignal : "SIGTERM",
    StopTimeout: Math.ceil(spec.stopTimeoutMs / 1000),
    ExposedPorts: { [port]: {} },
    HostConfig: {
      LogConfig: LOG_ROTATION,
      RestartPolicy: role === "migration" ? undefined : UNLESS_STOPPED,
      // Only on loopback: Docker's rules would open any other address to everyone.
      PortBindings: role === "app" ? { [port]: [{ HostIp: "127.0.0.1", HostPort: String(APP_PORT) }] } : undefined,
    },
  };
}

function create(name: string, settings: JsonObject): string {
  return `${sh`printf %s ${JSON.stringify(settings)}`.trim()} | ${createWithInit(name)}`;
}

/** `first` is a script that sets `own` to the start of the settings' JSON, up to a comma. */
function createAfter(first: string, name: string, settings: JsonObject): string {
  return `${first}${sh`printf %s "$own" ${JSON.stringify(settings).slice(1)}`.trim()} | ${createWithInit(name)}`;
}

function start(name: string): string {
  return API + sh`api containers/${name}/start -X POST`;
}

/** Docker would ask for all of several labels at once, but takes any of several names. */
function withRole(...roles: (Role | "proxy")[]): string {
  return matching({ label: ["cutover.role"], name: roles.map((role) => `^/?cutover-${role}`) });
}

function migrationWith(filter: Record<string, string[]>): string {
  return matching({ label: ["cutover.role=migration"], ...filter });
}

export const REMOVE_SERVICE = `${withRole("app", "worker", "proxy")}[ -z "$names" ] || docker rm -f $names >/dev/null\n`;

/** Docker forgets the image's own command once it is given an entry point. */
function createApp(launch: Launch, release: string): string {
  const { image, entrypoint, command } = launch.spec;
  const settings = settingsFor(launch, release, "app", command);
  if (command || !entrypoint?.length) return create("cutover-app", settings);
  const own = sh`own=$(docker image inspect --format '{"Cmd":{{json .Config.Cmd}},' ${pinned(image, launch.images)})`;
  return createAfter(own, "cutover-app", settings);
}

/** Workers are made now, so that starting them later needs neither the store's secrets nor the registry. */
export function startApp(launch: Launch, release: string): string {
  const { workers } = launch.spec;
  return atOnce(
    createApp(launch, release) + start("cutover-app"),
    sh`echo ${Object.keys(workers).length} >${WORKER_COUNT}`,
    ...Object.entries(workers).map(([name, words]) =>
      create(`cutover-worker-${name}`, settingsFor(launch, release, "worker", words)),
    ),
  );
}

const WITNESS = "cutover-migration-witness";
export const MIGRATION_CUT_SHORT = "/etc/cutover/migration-cut-short";

/** A migration may exit with 0 at the SIGTERM of a reboot. This unit is stopped just before Docker is, and notes one that runs. */
const START_WITNESS = sh`
  systemctl -q is-active ${WITNESS} || systemd-run -q --collect --unit ${WITNESS} --remain-after-exit \
    -p After=docker.service -p PartOf=docker.service \
    -p 'ExecStop=-/bin/sh -c "docker ps -q -f label=cutover.role=migration | grep -q . && touch ${MIGRATION_CUT_SHORT}"' true
`;

export function beginMigration(launch: Launch, release: string): string {
  const settings = settingsFor(launch, release, "migration", launch.spec.migrate);
  return [
    withRole("migration"),
    `if [ -z "$names" ]; then\n${atOnce(create("cutover-migration", settings) + start("cutover-migration"), START_WITNESS)}`,
    `else\n${migrationWith({ status: ["created"] })}if [ -n "$names" ]; then\n${START_WITNESS}${START_ALL}fi\nfi\n`,
  ].join("");
}

/**
 * Prints the migration's status and exit code, and then its last lines unless it has succeeded. Nothing, if none has been made.
 * After a loss of power no unit has noted anything, and Docker gives 255.
 */
export const AWAIT_MIGRATION = [
  withRole("migration"),
  sh`
    [ -n "$names" ] || exit 0
    timeout 3 docker wait cutover-migration >/dev/null || true
  `,
  migrationWith({ status: ["exited"], exited: ["0"] }),
  TAILS,
  sh`
    if [ -n "$names" ] && [ ! -e ${MIGRATION_CUT_SHORT} ]; then echo "exited 0"; exit 0; fi
    state=$(docker inspect --format '{{.State.Status}} {{.State.ExitCode}}' cutover-migration)
    case $state in
      "exited 255") systemctl -q is-active ${WITNESS} || state="interrupted 255" ;;
      exited*) [ ! -e ${MIGRATION_CUT_SHORT} ] || state="interrupted \${state#* }" ;;
    esac
    echo "$state"
    container_tail 40 cutover-migration
  `,
].join("");

/** Starts those that there are, also where it then exits with WORKERS_REMOVED. */
export const START_WORKERS =
  withRole("worker") +
  START_ALL +
  sh`[ "$(echo $names | wc -w)" -ge "$(cat ${WORKER_COUNT} || echo 1)" ] || exit ${WORKERS_REMOVED}`;

/** The image, its entry point and the variables are read from the app's own container, and so never leave the machine. */
export function createOneOff(name: string, command: string[], hasTerminal: boolean): string {
  const streams = { AttachStdin: true, AttachStdout: true, AttachStderr: true, OpenStdin: true, StdinOnce: true };
  const settings = {
    Cmd: command,
    Tty: hasTerminal,
    StopSignal: "SIGTERM",
    ...streams,
    HostConfig: { AutoRemove: true, LogConfig: LOG_ROTATION },
  };
  const labels = `"Labels":{"${INIT_LABEL}":{{json (index .Config.Labels "${INIT_LABEL}")}}}`;
  const format = `{"Image":{{json .Image}},"Env":{{json .Config.Env}},${labels},"Entrypoint":{{with .Config.Entrypoint}}{{json .}}{{else}}[]{{end}},`;
  return createAfter(sh`own=$(docker inspect --format ${format} cutover-app)`, name, settings);
}
