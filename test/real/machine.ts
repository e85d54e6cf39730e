// cutover's scripts for a machine, run straight on a guest, for cases too many to give each a deploy.
import type { Launch, ServiceSpec } from "../../src/contracts/remote.js";
import { REMOVE_SERVICE, START_WORKERS, startApp } from "../../src/remote/containers.js";
import { FIND_HOLDINGS, holdingsIn } from "../../src/remote/holdings.js";
import { cutShortIn, SHUT_DOWN, STOP_WORKERS } from "../../src/remote/stopping.js";
import { judge, LOOK } from "../../src/remote/verdict.js";
import { sh } from "../../src/system/sh.js";
import { until } from "../support/until.js";
import type { Bed } from "./bed/bed.js";
import type { AppOptions } from "./bed/images.js";
import { IMAGE } from "./shop.js";

export async function bootMachine(bed: Bed) {
  const guest = await bed.boot("#!/bin/sh\nmkdir /etc/cutover && touch /etc/cutover/admitted\n");
  await guest.booted();
  let builds = 0;
  const logs = (name: string) => guest.exec(`docker logs cutover-${name} 2>&1`);
  return {
    guest,
    logs,
    /** In place of any earlier release. */
    async start(image: Partial<AppOptions>, keys: Partial<ServiceSpec> = {}): Promise<Launch> {
      const version = `v${++builds}`;
      const spec: ServiceSpec = {
        ...{ image: `${IMAGE}:${version}`, port: 8080, env: {}, workers: {}, stopTimeoutMs: 2000 },
        ...{ proxyImage: "caddy:2", publicPort: 80, domains: [], acme: {}, ...keys },
      };
      const launch = { spec, images: {}, version, issuer: "none" };
      await bed.registry.push(spec.image, image);
      await guest.exec(sh`docker pull ${spec.image}` + REMOVE_SERVICE + startApp(launch, "r1") + START_WORKERS);
      return launch;
    },
    haveSaid: (text: string, ...names: string[]) =>
      Promise.all(names.map((name) => until(`${name} says ${text}`, async () => (await logs(name)).includes(text)))),
    inside: (name: string, script: string) => guest.exec(sh`docker exec cutover-${name} sh -ec ${script}`),
    running: async () => (await guest.exec("docker ps --format '{{.Names}}' | sort")).match(/(?<=cutover-)\S+/g) ?? [],
    holdings: async () => holdingsIn(await guest.exec(FIND_HOLDINGS)),
    ailment: async () => judge((await guest.attempt(LOOK)).stdout).ailment?.message ?? null,
    stopWorkers: async () => cutShortIn(await guest.exec(STOP_WORKERS)),
    shutDown: async () => cutShortIn(await guest.exec(SHUT_DOWN)),
  };
}

/** The first page of an SQLite file, as far as anything but SQLite looks at it. */
export const SQLITE = Buffer.concat([Buffer.from("SQLite format 3\0")], 4096);

/** It takes half a second to finish its job after SIGTERM, and fails if its child has had the signal too. */
export const CAREFUL_WORKER = `#!/usr/bin/python3 -uIS
import os, signal, time
child = os.fork()
if child == 0:
    time.sleep(600)
stops = []
signal.signal(signal.SIGTERM, lambda *_: stops.append(1))
print("ready")
while not stops:
    time.sleep(0.02)
time.sleep(0.5)
print("finished" if os.waitpid(child, os.WNOHANG)[0] == 0 else "lost its child")
os.kill(child, signal.SIGKILL)
`;
