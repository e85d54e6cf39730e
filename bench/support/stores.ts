// A DigitalOcean site on each kind of store, with a count of the store's requests and a way to load records in bulk.
import { once } from "node:events";
import { mkdirSync, writeFileSync } from "node:fs";
import { createServer, request as forward } from "node:http";
import type { AddressInfo } from "node:net";
import { dirname, join } from "node:path";
import type { StateConfig } from "../../src/contracts/config.js";
import type { Store } from "../../src/contracts/store.js";
import { openStore } from "../../src/state/stores/open.js";
import { executablePath, packageRoot } from "../../src/system/paths.js";
import { lengthen } from "./long-journal.js";
import { atEnd, newBucket, newSite, type Site } from "./rig.js";
import { timeToExit } from "./timing.js";

/** Of older releases, a bucket gets only the last record: loading them all would take longer than the rest of the run. */
const WHOLE_RELEASES = 100;
const UPLOADERS = 8;

export interface StoreRig {
  site: Site;
  store: Store;
  growTo(releases: number): Promise<void>;
  run(args: string[]): Promise<{ ms: number; requests: number }>;
}

async function open(state: StateConfig): Promise<Store> {
  return (await openStore({ state, app: "shop", environment: "test", pulumi: {} })).store;
}

export async function onDirectory(): Promise<StoreRig> {
  const site = await newSite("digitalocean");
  const { project } = site;
  const store = await open({ kind: "directory", path: project.path(".cutover") });
  const counter = join(packageRoot(), "bench/support/count-file-calls.cjs");
  const env = { COUNT_UNDER: store.location, COUNT_INTO: project.path("count") };
  return {
    ...{ site, store },
    async growTo(releases) {
      const head = await lengthen(store, releases, ({ key, body }) => {
        const file = join(store.location, key);
        if (key.endsWith("000.json")) mkdirSync(dirname(file));
        writeFileSync(file, body);
      });
      writeFileSync(join(store.location, "head.json"), head);
    },
    async run(args) {
      const command = [process.execPath, "--require", counter, executablePath("cutover"), ...args];
      return { ms: await timeToExit(() => project.spawn(command, { env })), requests: Number(project.read("count")) };
    },
  };
}

async function countingProxy(target: string) {
  const proxy = { url: "", requests: 0 };
  const server = createServer((request, response) => {
    proxy.requests++;
    const { method, url: path, headers } = request;
    const onward = forward(target, { method, path, headers, agent: false }, (reply) => {
      reply.pipe(response.writeHead(reply.statusCode!, reply.headers));
    });
    request.pipe(onward.on("error", () => response.destroy()));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  atEnd(() => server.close().closeAllConnections());
  return Object.assign(proxy, { url: `http://127.0.0.1:${(server.address() as AddressInfo).port}` });
}

export async function onS3(): Promise<StoreRig> {
  const { bucket, endpoint, env } = await newBucket();
  const proxy = await countingProxy(endpoint);
  const site = await newSite("digitalocean", { top: { state: { url: `s3://${bucket}`, endpoint: proxy.url } }, env });
  const { AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY } = env;
  Object.assign(process.env, { AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY });
  const store = await open({ kind: "s3", bucket, prefix: "", endpoint });
  return {
    ...{ site, store },
    async growTo(releases) {
      const objects: [string, string][] = [];
      const head = await lengthen(store, releases, ({ key, body, release, entry }) => {
        if (entry.type === "finished" || release > releases - WHOLE_RELEASES) objects.push([key, body]);
      });
      for (const key of [...(await store.list("journal/")), "head.json"]) await store.remove(key);
      objects.push(["head.json", head]);
      const queue = objects.values();
      const upload = async () => {
        for (const [key, body] of queue) await store.create(key, body);
      };
      await Promise.all(Array.from({ length: UPLOADERS }, upload));
    },
    async run(args) {
      proxy.requests = 0;
      return { ms: await timeToExit(() => site.project.start(args, { json: false })), requests: proxy.requests };
    },
  };
}
