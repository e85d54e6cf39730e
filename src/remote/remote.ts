// Each thing that cutover does on a machine, as one script over SSH and what its reply means.
import { lookup } from "node:dns/promises";
import { sh } from "../system/sh.js";
import { CutoverError } from "../contracts/errors.js";
import type { Host, PinnedImages, PullOrder, RegistryLogin, Remote } from "../contracts/remote.js";
import { systemClock } from "../system/clock.js";
import { withinTimeLimit } from "../system/deadline.js";
import { excerpt, lastLines } from "../system/printable.js";
import { coveredBy, loadFiles, merge, parseFiles, readFiles, saveFiles, writeFiles } from "./certificates.js";
import {
  AWAIT_MIGRATION,
  beginMigration,
  createOneOff,
  REMOVE_SERVICE,
  START_WORKERS,
  startApp,
  WORKERS_REMOVED,
} from "./containers.js";
import { atOnce } from "./docker.js";
import { hold, lift, windDown } from "./hold.js";
import { describeImage, FIND_HOLDINGS, holdingsIn, volumesIn } from "./holdings.js";
import { digestsIn, INSTALL_DOCKER, pinned, pull, registryOf } from "./images.js";
import { Keys, userDataFor, type Vault } from "./keys.js";
import { claim, guarded, linesOf, logs, MAKE_HOST_KEY, OVERTAKEN, USE_HOST_KEY, type Source } from "./machine.js";
import { PROXY_ERRORS, serveAllDomains, startProxy } from "./proxy.js";
import { listRequests, requestsIn } from "./requests.js";
import { assertInstalled, hasTerminal, Ssh } from "./ssh.js";
import { outwaitRefusal, type Reply } from "./ssh-process.js";
import { cutShortIn, SHUT_DOWN, STOP_WORKERS } from "./stopping.js";
import { askRegistry } from "./tags.js";
import { DISK_FULL, judge, LOOK } from "./verdict.js";

const SSH_PORT = 22;
const QUOTED_LINES = 40;
const DNS_LIMIT_MS = 5000;
const CLEAN_UP_MS = 4000;

export interface RemoteSettings extends Vault {
  readOnly: boolean;
  /** For a registry that the cloud's own credentials open. Null for any other. */
  cloudLogin: (registry: string, signal: AbortSignal) => Promise<Omit<RegistryLogin, "image"> | null>;
}

/** `what` completes "… failed: ". */
function expectSuccess({ code, stdout, stderr }: Reply, what: string): string {
  if (code === 0) return stdout;
  const fault = /no space left on device/i.test(stderr)
    ? DISK_FULL
    : {
        code: "machine-refused" as const,
        message: `${what} failed on its machine`,
        hint: "Its last lines say why. Mend that, and run the command again.",
      };
  throw new CutoverError(fault.code, fault.message, {
    outcome: "rejected",
    hint: fault.hint,
    diagnostics: lastLines(stderr, QUOTED_LINES),
  });
}

/** The number on the last line that has it after `word`. */
function figure(output: string, word: string): number | null {
  const last = [...output.matchAll(new RegExp(`^${word} (\\d+)$`, "gm"))].at(-1);
  return last ? Number(last[1]) : null;
}

export function createRemote(settings: RemoteSettings): Remote {
  const keys = new Keys(settings, settings.readOnly);
  const ssh = new Ssh(keys);
  const owner = systemClock.randomId(16);
  const claimed = new Set<string>();
  let changes = 0;
  /** By machine: how far its clock is ahead of ours, at least. */
  const leads = new Map<string, number>();

  async function ask(host: Host, what: string, script: string, signal: AbortSignal): Promise<string> {
    return expectSuccess(await ssh.run(host, script, { signal }), what);
  }

  async function change(host: Host, script: string, call: Parameters<Ssh["run"]>[2]): Promise<Reply> {
    const reply = await ssh.run(host, guarded(owner, ++changes, script), call);
    if (reply.code !== OVERTAKEN) return reply;
    claimed.delete(host.machine);
    throw new CutoverError("ssh-unreachable", `Machine ${host.machine} has been rebooted, or claimed by another run.`, {
      transient: true,
    });
  }

  async function loginFor(
    image: string,
    given: RegistryLogin | null,
    signal: AbortSignal,
  ): ReturnType<RemoteSettings["cloudLogin"]> {
    const registry = registryOf(image);
    if (given && registryOf(given.image) === registry) return given;
    return registry === undefined ? null : settings.cloudLogin(registry, signal);
  }

  async function install(
    host: Host,
    { spec, images, login, onProgress }: PullOrder,
    signal: AbortSignal,
  ): Promise<PinnedImages> {
    const names = [...new Set([spec.image, spec.proxyImage])];
    const wanted = await Promise.all(
      names.map(async (name) => ({ name: pinned(name, images), login: await loginFor(name, login, signal) })),
    );
    const onOutput = (text: string): void =>
      text.match(/^(Installing|Pulling|Waiting) .*/gm)?.forEach((line) => onProgress(line));
    const reply = await change(host, INSTALL_DOCKER + pull(wanted, host.release), { signal, onOutput });
    const digests = digestsIn(wanted, reply, lastLines(reply.stderr, QUOTED_LINES));
    return Object.fromEntries(names.flatMap((name, index) => (digests[index] ? [[name, digests[index]]] : [])));
  }

  return {
    preflight: assertInstalled,

    async userData(release, access, own, signal) {
      await keys.prepare(signal);
      const [client, host] = [await keys.client(signal), await keys.firstContact(release, signal)];
      if (!client || !host) throw new CutoverError("unexpected", "The SSH key that was just made is missing.");
      return userDataFor(access, client, host, own);
    },

    tunnel: (host, port, signal) => ssh.tunnel(host, port, signal),

    async makeHostKey(host, signal) {
      await outwaitRefusal(host.ip, SSH_PORT, signal);
      const [key] = /^ssh-ed25519 [\w+/=]+/m.exec(await ask(host, "making a host key", MAKE_HOST_KEY, signal)) ?? [];
      return key ?? expectSuccess({ code: 1, stdout: "", stderr: "ssh-keygen gave no key." }, "making a host key");
    },

    async useHostKey(host, signal) {
      await ask(host, "changing the host key", USE_HOST_KEY + claim(owner), signal);
      claimed.add(host.machine);
    },

    async claim(host, signal) {
      if (!claimed.has(host.machine)) await ask(host, "taking cutover's lock", claim(owner), signal);
      claimed.add(host.machine);
    },

    async windDown(host, order, signal) {
      const onLine = (line: string): void => {
        const clock = figure(line, "clock");
        if (clock !== null) leads.set(host.machine, clock - systemClock.now());
        order.onProgress(figure(line, "open"));
      };
      const reply = await ssh.run(host, windDown(order), { signal, onLine });
      const [, program] = /^lacks (\w+)/m.exec(expectSuccess(reply, "closing connections")) ?? [];
      if (program)
        throw new CutoverError(
          "no-hold",
          `Machine ${host.machine} has no \`${program}\`. Install nftables and iproute2 in its boot script.`,
        );
    },

    async hold(host, order, signal) {
      const endsAt = Math.floor(systemClock.now() + order.ms + (leads.get(host.machine) ?? 0));
      const onLine = (line: string): void => order.onProgress(figure(line, "open"));
      const stdout = expectSuccess(await ssh.run(host, hold(order, endsAt), { signal, onLine }), "holding connections");
      const closed = figure(stdout, "closed");
      if (closed === null) throw new CutoverError("no-hold", `The hold reached machine ${host.machine} too late.`);
      return closed;
    },

    async lift(host, id, signal) {
      await ask(host, "lifting the hold", lift(id), signal);
    },

    async inspect(host, signal) {
      const { fault, ailment, ...condition } = judge((await ssh.run(host, LOOK, { signal })).stdout);
      const withLines = async <T>({
        source,
        ...rest
      }: T & { source: Source | null }): Promise<Omit<T, "source"> & { lastLines: string }> => {
        const reply = source && (await ssh.run(host, linesOf(source, QUOTED_LINES), { signal }));
        return { ...rest, lastLines: lastLines(reply?.stdout ?? "", QUOTED_LINES) };
      };
      return { ...condition, fault: fault && (await withLines(fault)), ailment: ailment && (await withLines(ailment)) };
    },

    holdings: async (host, signal) => holdingsIn(await ask(host, "looking for data", FIND_HOLDINGS, signal)),

    async digestOf(host, { image, login }, signal) {
      const { stdout } = await ssh.run(host, askRegistry(image, await loginFor(image, login, signal)), { signal });
      return /^sha256:[\da-f]{64}$/m.exec(stdout)?.[0] ?? null;
    },

    async volumesOf(host, { spec, images }, signal) {
      return volumesIn(await ask(host, "reading the image", describeImage(pinned(spec.image, images)), signal));
    },

    async count(host, query, signal) {
      return requestsIn(await ask(host, "counting requests", listRequests(query), signal), query);
    },

    install,

    async beginMigration(host, launch, signal) {
      expectSuccess(await change(host, beginMigration(launch, host.release), { signal }), "starting the migration");
    },

    async migration(host, signal) {
      const reply = await ssh.run(host, AWAIT_MIGRATION, { signal });
      // It only reads, and Docker is away for a while in a reboot.
      if (reply.code !== 0)
        throw new CutoverError("machine-refused", `Machine ${host.machine} did not say how its migration stands.`, {
          diagnostics: lastLines(reply.stderr, QUOTED_LINES),
          transient: true,
        });
      const [, status = "", code, lines = ""] = /^(\w+) (-?\d+)\n(.*)/s.exec(reply.stdout) ?? [];
      const hasEnded = ["exited", "dead", "interrupted"].includes(status);
      return {
        isRunning: !hasEnded && !["", "created"].includes(status),
        exitCode: hasEnded ? Number(code) : null,
        wasCutShort: status === "interrupted",
        lastLines: lastLines(lines, QUOTED_LINES),
      };
    },

    async start(host, launch, signal) {
      const { issuer, spec } = launch;
      const files = spec.domains.length > 0 ? await loadFiles(settings, issuer, signal) : {};
      const covered = coveredBy(files).filter((domain) => spec.domains.includes(domain));
      const script =
        REMOVE_SERVICE +
        atOnce(startApp(launch, host.release), writeFiles(issuer, files) + startProxy(launch, host.release, covered));
      const stdout = expectSuccess(await change(host, script, { signal }), "starting the containers");
      return {
        covered,
        previewCa: /-----BEGIN CERTIFICATE-----[\s\w+/=]+-----END CERTIFICATE-----/.exec(stdout)?.[0] ?? null,
      };
    },

    async requestCertificates(host, issuer, isDue, signal) {
      const own = parseFiles(await ask(host, "reading the certificates", readFiles(issuer), signal));
      const merged = Object.entries(merge(own, await loadFiles(settings, issuer, signal)));
      const news = merged.filter(([path, text]) => own[path] !== text);
      const script = writeFiles(issuer, Object.fromEntries(news)) + serveAllDomains(isDue || news.length > 0);
      expectSuccess(await change(host, script, { signal }), "reloading the proxy");
    },

    async saveCertificates(host, issuer, signal) {
      const found = parseFiles(await ask(host, "reading the certificates", readFiles(issuer), signal));
      await saveFiles(settings, issuer, found, signal);
      return coveredBy(found);
    },

    async proxyErrors(host, signal) {
      const { stdout } = await ssh.run(host, PROXY_ERRORS, { signal });
      return stdout
        .trim()
        .split("\n")
        .map((line) => excerpt(line, 1000))
        .join("\n");
    },

    async setWorkers(host, areRunning, signal) {
      if (!areRunning)
        return cutShortIn(expectSuccess(await change(host, STOP_WORKERS, { signal }), "stopping the workers"));
      const reply = await change(host, START_WORKERS, { signal });
      if (reply.code === WORKERS_REMOVED) {
        const message =
          "a worker's container has been removed, and only `cutover deploy <version> --replace` makes new ones";
        throw new CutoverError("machine-refused", message, { outcome: "rejected" });
      }
      expectSuccess(reply, "starting the workers");
      return [];
    },

    async shutDown(host, signal) {
      return cutShortIn(expectSuccess(await change(host, SHUT_DOWN, { signal }), "stopping the containers"));
    },

    resolve: (domain) =>
      withinTimeLimit(DNS_LIMIT_MS, null, () => lookup(domain, { all: true, family: 4 })).then(
        (found) => found.map(({ address }) => address),
        () => [],
      ),

    async logs(host, { lines, follow }, terminal) {
      const { code } = await ssh.run(host, logs(lines, follow), { ...terminal, endsWithUs: follow });
      if (code !== 0)
        throw new CutoverError("machine-refused", `Machine ${host.machine} did not give its logs.`, {
          hint: "Its last lines say why.",
        });
    },

    async exec(host, command, terminal) {
      const name = `cutover-exec-${systemClock.randomId(8)}`;
      await ask(host, "making the container", createOneOff(name, command, hasTerminal(terminal)), terminal.signal);
      try {
        return await ssh.attach(host, sh`docker start --attach --interactive ${name}`, terminal, {
          lostHint: `The command may still be running. In \`cutover ssh\`, \`docker logs ${name}\` shows it, and \`docker rm -f ${name}\` ends it.`,
        });
      } finally {
        // Docker leaves a container running when its client goes.
        if (terminal.signal.aborted)
          await ssh
            .run(host, sh`docker rm -f ${name}`, { signal: AbortSignal.timeout(CLEAN_UP_MS) })
            .catch(() => undefined);
      }
    },

    shell: (host, terminal) => ssh.attach(host, "bash --login\n", terminal),

    close: () => ssh.close(),
  };
}
