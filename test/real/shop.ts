// The test app as a `service`, on a bed.
import type { CloudConfigParts } from "../support/clouds/cloud.js";
import { code } from "../support/project.js";
import { until } from "../support/until.js";
import type { Bed } from "./bed/bed.js";

export const IMAGE = "registry.example.com/shop";

/** A rollout with one step, and enough visitors for the proxies' counts to judge it. */
export const IN_STEPS = { steps: [{ weight: 50, for: "4s" }], minRequests: 10, maxErrorRate: "5%", watch: "0s" };
export const SMALL_CROWD = { "keep-alive": 3, slow: 2, post: 2, "new-connection": 1 };

/** `service` is laid over the app's own keys. The database's URL is a secret, from the command's environment. */
export async function openShop(bed: Bed, service = {}, { environment, ...parts }: CloudConfigParts = {}) {
  const keys = {
    image: code(`({ version }) => \`${IMAGE}:\${version}\``),
    port: 8080,
    env: code("() => ({ REDIS_URL: secret(process.env.REDIS_URL) })"),
    migrate: ["app", "migrate"],
    workers: { jobs: ["app", "worker"] },
  };
  const partsWith = (more = {}, timing = {}) => ({
    ...parts,
    environment: { service: { ...keys, ...service, ...more }, ...environment, ...timing },
  });
  const project = await bed.project(partsWith());
  project.env.REDIS_URL = bed.database.url;
  return {
    project,
    change: (more: object, timing = {}) => project.configure({ config: bed.config(partsWith(more, timing)) }),
    /** Pushes the version's image first. */
    async deploy(version: string, outcome = "deployed", image = {}, ...flags: string[]) {
      await bed.registry.push(`${IMAGE}:${version}`, image);
      return project.expectOutcome(outcome, ["deploy", version, ...flags]);
    },
  };
}

/** A shop at `bed.domain`, which points at its address from the start. It has no migration and no workers. */
export async function openSecureShop(bed: Bed, environment = {}, more = {}) {
  const { domain, pebble } = bed;
  const address = await bed.cloud.byHand.allocate();
  bed.dns.point(domain, address);
  const service = { domain, acme: pebble.acme, migrate: undefined, workers: undefined, ...more };
  return openShop(bed, service, {
    options: { address },
    environment: { endpoint: { ca: pebble.root }, ...environment },
  });
}

/** Runs the app by a boot script, on a port that Docker publishes. */
export const OWN_SERVER = code(
  `({ version }) => \`#!/bin/sh\\ndocker run -d -e REDIS_URL=\${process.env.REDIS_URL} -p 80:8080 ${IMAGE}:\${version}\``,
);

/** Waits until the workers of these releases run, and no others. */
export function workersAreOn(bed: Bed, ...releases: { id: string }[]) {
  const wanted = releases.map(({ id }) => id).join();
  return until(`workers run on [${wanted}]`, async () => (await bed.database.working()).join() === wanted);
}

/** The build that answers at the floating IP, or at a URL. */
export async function buildAt(bed: Bed, target = "/"): Promise<string> {
  return JSON.parse((await bed.request(target)).body).build;
}
