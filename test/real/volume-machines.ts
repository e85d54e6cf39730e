// Guests that cutover's own calls reach over SSH, with no rollout around them, for the tests of the volume on a machine.
import { execFileSync } from "node:child_process";
import { rmSync } from "node:fs";
import type { Host, Launch, ServiceSpec } from "../../src/contracts/remote.js";
import type { VolumeLaunch } from "../../src/contracts/volume.js";
import { createRemote } from "../../src/remote/remote.js";
import { sh } from "../../src/system/sh.js";
import { scratchFolder } from "../support/scratch.js";
import { until } from "../support/until.js";
import type { Bed } from "./bed/bed.js";
import { appImage, blobOf, imageOf } from "./bed/images.js";
import { ENV } from "./bed/programs.js";
import { request } from "./bed/request.js";
import { IMAGE } from "./shop.js";

export const DISK = "/run/cutover-volume/disk";

const ACCOUNTS = `mkdir etc
printf 'root:x:0:0::/:/bin/sh\\nshop:x:1000:1001::/:/bin/sh\\nother:x:2000:2001::/:/bin/sh\\n' >etc/passwd
printf 'root:x:0:\\nstaff:x:50:\\n' >etc/group`;

export interface Build {
  user?: string;
  volumes?: string[];
  workingDir?: string;
  command?: string[];
  /** Shell commands that make more of its files, in its root. */
  files?: string;
}

function build({ user, volumes = [], files = "", workingDir, command = ["app", "serve"] }: Build) {
  const cwd = scratchFolder();
  const layer = execFileSync("sh", ["-ec", `umask 022; chmod 755 .\n${ACCOUNTS}\n${files}\ntar -c .`], {
    cwd,
    env: ENV,
  });
  rmSync(cwd, { recursive: true });
  const Volumes = Object.fromEntries(volumes.map((path) => [path, {}]));
  return imageOf([...appImage({ build: "v" }, "").layers, blobOf(layer)], {
    Cmd: command,
    WorkingDir: workingDir,
    User: user,
    Volumes,
  });
}

const IDLE = ["sh", "-c", "trap exit TERM; while sleep 0.1; do :; done"];

/** Jest shows only an error's message and stack. */
function withLastLines(error): never {
  throw Object.assign(error, { stack: `${error.message}\n${error.diagnostics ?? ""}\n${error.stack}` });
}

export function useMachines(bed: Bed) {
  const { signal } = new AbortController();
  const sealed = new Map<string, string>();
  const remote = createRemote({
    readOnly: false,
    cloudLogin: null,
    archive: {
      read: async (_, name) => sealed.get(name) ?? null,
      write: async (_, name, text) => sealed.set(name, text),
    },
    keyring: { seal: async (text) => text, unseal: async (text) => text },
  } as never);
  afterEach(() => remote.close());
  let [machines, builds] = [0, 0];

  return async function boot() {
    const release = `r${++machines}`;
    const guest = await bed.boot(await remote.userData(release, { user: "cutover", from: [] }, undefined, signal));
    const ip = guest.hosts.private;
    const host: Host = { release, machine: guest.id, ip, user: "cutover", ownKey: null, isFirstContact: true };
    await guest.booted();
    await guest.exec("docker pull caddy:2");
    let launch: Launch;
    /** A change that finds the claim ended by a reboot has done nothing, and the next claim is then sent anew. */
    async function claimed<T>(change: () => Promise<T>): Promise<T> {
      const attempt = () => remote.claim(host, signal).then(change);
      return attempt()
        .catch((error) => (/has been rebooted/.test(error.message) ? attempt() : Promise.reject(error)))
        .catch(withLastLines);
    }
    const running = async () =>
      (await guest.exec("docker ps --format '{{.Names}}' | sort")).match(/(?<=cutover-)(?!proxy)\S+/g) ?? [];
    const visit = (limitMs = 10_000) => request(`http://${ip}/healthz`, { signal: AbortSignal.timeout(limitMs) });
    const machine = {
      ...{ guest, host, running, visit },
      /** With a worker named jobs. Without `image`, it starts the last one again. */
      async start(image: Build | null, volume?: VolumeLaunch, keys: Partial<ServiceSpec> = {}) {
        if (image) {
          const spec: ServiceSpec = {
            ...{ image: `${IMAGE}:v${++builds}`, port: 8080, env: {}, workers: { jobs: IDLE }, stopTimeoutMs: 2000 },
            ...{ proxyImage: "caddy:2", publicPort: 80, domains: [], acme: {}, ...keys },
          };
          await bed.registry.pushImage(spec.image, build(image));
          await guest.exec(sh`docker pull ${spec.image}`);
          launch = { spec, images: {}, version: `v${builds}`, issuer: "none" };
        }
        launch = { ...launch, volume };
        await claimed(() => remote.start(host, launch, signal));
      },
      mount: ({ devices }: { devices: string[] }, mayFormat = false) =>
        claimed(() =>
          remote.mountVolume(
            host,
            { devices, mayFormat, paths: launch.volume.paths, newPaths: launch.volume.newPaths },
            signal,
          ),
        ),
      letGo: () => claimed(() => remote.letGo(host, signal)),
      startApp: () => claimed(() => remote.startApp(host, signal)),
      admit: () => claimed(() => remote.admitVisitors(host, signal)),
      turnAway: () => claimed(() => remote.turnVisitorsAway(host, signal)),
      grow: (sizeGb: number) => claimed(() => remote.growFileSystem(host, sizeGb, signal)),
      setWorkers: (areRunning: boolean) => claimed(() => remote.setWorkers(host, areRunning, signal)),
      carryFrom: (from: { host: Host }, paths: string[], own = signal) =>
        claimed(() => remote.carryOver(from.host, host, paths, own)),
      async migrate() {
        await claimed(() => remote.beginMigration(host, launch, signal));
        return until("it has migrated", () => remote.migration(host, signal).then((one) => !one.isRunning && one));
      },
      flush: () => remote.flush(host, signal),
      whyNotReady: () => remote.whyNotReady(host, signal),
      holdings: () => remote.holdings(host, signal),
      condition: () => remote.inspect(host, signal),
      async logs() {
        let text = "";
        await remote.logs(host, { lines: 20, follow: false }, { signal, onOutput: (more) => (text += more) });
        return text;
      },
      /** As `cutover exec` does. Returns the output. */
      async exec(script: string) {
        let text = "";
        const code = await remote.exec(host, ["sh", "-ec", script], { signal, onOutput: (more) => (text += more) });
        return code === 0 ? text : `${text}exit ${code}`;
      },
      inside: (name: string, script: string) => guest.exec(sh`docker exec cutover-${name} sh -ec ${script}`),
      answers: () =>
        until("it serves", async () => (await visit(1000).catch(() => null))?.status === 200, 45_000).catch(
          async (error) => {
            const { stdout, stderr } = await guest.attempt(
              "docker ps -a; docker logs --tail 10 cutover-proxy; journalctl -n 20 -u docker",
            );
            throw new Error(`${error.message}\n${stdout}${stderr}`, { cause: error });
          },
        ),
      async serve() {
        await machine.startApp();
        await machine.admit();
        await machine.setWorkers(true);
        await machine.answers();
      },
      /** Call it after a reboot, which has ended the SSH connection. */
      async rebooted() {
        await guest.booted();
        await remote.close();
        await until("sshd answers", () =>
          remote.connect(host, signal).then(
            () => true,
            () => false,
          ),
        );
      },
    };
    return machine;
  };
}
