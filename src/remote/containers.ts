// A release's containers. They are made through Docker's API, because its command takes no variable with a line break
// other than on a command line. Every script is safe to repeat.
import { APP_PORT } from "../config/service.js";
import { sh } from "../system/sh.js";
import type { JsonObject } from "../contracts/json.js";
import type { Launch } from "../contracts/remote.js";
import { pinned } from "./images.js";

export const LOG_ROTATION = { Type: "json-file", Config: { "max-size": "10m", "max-file": "3" } };
/** Such a container returns after a reboot, unless it was stopped or never started. */
export const UNLESS_STOPPED = { Name: "unless-stopped" };

const ASK_DOCKER = ["curl", "-sS", "--unix-socket", "/var/run/docker.sock", "--noproxy", "*"];

/** `create NAME` takes the container's settings on standard input. */
const CREATE = sh`
  create() {
    reply=$(${ASK_DOCKER} -H 'Content-Type: application/json' --data-binary @- "http://localhost/containers/create?name=$1")
    case $reply in *'"Id"'*) ;; *) echo "$reply" >&2; exit 1 ;; esac
  }
`;

export function create(name: string, settings: JsonObject): string {
  return CREATE + sh`printf %s ${JSON.stringify(settings)} | create ${name}`;
}

type Role = "app" | "worker" | "migration";

function settingsFor({ spec, images, version }: Launch, release: string, role: Role, command?: string[]): JsonObject {
  const env = { PORT: spec.port, CUTOVER_VERSION: version, CUTOVER_RELEASE: release, ...spec.env };
  const port = `${spec.port}/tcp`;
  return {
    Image: pinned(spec.image, images),
    Entrypoint: spec.entrypoint,
    Cmd: command,
    Env: Object.entries(env).map((entry) => entry.join("=")),
    Labels: { "cutover.role": role, "cutover.port": String(spec.port) },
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

/** Sets `names` to the containers' ids, and `all` to Docker's JSON about them. Its command is several times slower to start. */
function withRole(...roles: (Role | "proxy")[]): string {
  const urls = roles.map((role) => {
    const query = new URLSearchParams({ all: "1", filters: JSON.stringify({ label: [`cutover.role=${role}`] }) });
    return `http://localhost/containers/json?${query.toString()}`;
  });
  return sh`
    all=$(${ASK_DOCKER} --fail --fail-early ${urls})
    names=$(printf %s "$all" | grep -o '"Id":"[0-9a-f]*"' | cut -d '"' -f 4)
  `;
}

/** Runs the scripts side by side, and fails once all have ended if any has. */
export function atOnce(...scripts: string[]): string {
  const starts = scripts.map((script) => `(\n${script}\n) &\njobs="$jobs $!"\n`).join("");
  return `jobs= failed=0\n${starts}for job in $jobs; do wait $job || failed=$?; done\n[ $failed = 0 ] || exit $failed\n`;
}

export const REMOVE_SERVICE = `${withRole("app", "worker", "proxy")}[ -z "$names" ] || docker rm -f $names >/dev/null\n`;

/** Workers are made now, so that starting them later needs neither the store's secrets nor the registry. */
export function startApp(launch: Launch, release: string): string {
  const { command, workers } = launch.spec;
  return atOnce(
    `${create("cutover-app", settingsFor(launch, release, "app", command))}docker start cutover-app >/dev/null`,
    ...Object.entries(workers).map(([name, words]) =>
      create(`cutover-worker-${name}`, settingsFor(launch, release, "worker", words)),
    ),
  );
}

export function beginMigration(launch: Launch, release: string): string {
  const creation = create("cutover-migration", settingsFor(launch, release, "migration", launch.spec.migrate));
  return [
    withRole("migration"),
    `if [ -z "$names" ]; then\n${creation}fi\n`,
    sh`if [ -z "$names" ] || printf %s "$all" | grep -qF '"State":"created"'; then docker start cutover-migration; fi`,
  ].join("");
}

/** Prints the migration's status and exit code, and then its last lines unless it has succeeded. Nothing, if none has been made. */
export const AWAIT_MIGRATION =
  withRole("migration") +
  sh`
    [ -n "$names" ] || exit 0
    timeout 3 docker wait cutover-migration >/dev/null || true
    state=$(docker inspect --format '{{.State.Status}} {{.State.ExitCode}}' cutover-migration)
    echo "$state"
    [ "$state" = "exited 0" ] || docker logs --tail 40 cutover-migration 2>&1
  `;

/** Docker's command would give each container 10 s, unless it has a limit of its own. */
function stop(...roles: Role[]): string {
  return `${withRole(...roles)}[ -z "$names" ] || docker stop $names >/dev/null\n`;
}

export function setWorkers(areRunning: boolean): string {
  return areRunning ? `${withRole("worker")}docker start $names >/dev/null\n` : stop("worker");
}

export const SHUT_DOWN = stop("app", "worker", "migration");

/** The image, its entry point and the variables are read from the app's own container, and so never leave the machine. */
export function createOneOff(name: string, command: string[], hasTerminal: boolean): string {
  const streams = { AttachStdin: true, AttachStdout: true, AttachStderr: true, OpenStdin: true, StdinOnce: true };
  const settings = {
    Cmd: command,
    Tty: hasTerminal,
    ...streams,
    HostConfig: { AutoRemove: true, LogConfig: LOG_ROTATION },
  };
  return (
    CREATE +
    sh`
      own=$(docker inspect --format '{"Image":{{json .Image}},"Env":{{json .Config.Env}},"Entrypoint":{{with .Config.Entrypoint}}{{json .}}{{else}}[]{{end}},' cutover-app)
      printf %s "$own" ${JSON.stringify(settings).slice(1)} | create ${name}
    `
  );
}
