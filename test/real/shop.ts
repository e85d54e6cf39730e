// The test app as a `service`, on a bed.
import type { CloudConfigParts } from "../support/clouds/cloud.js";
import { code } from "../support/project.js";
import { until } from "../support/until.js";
import type { Bed } from "./bed/bed.js";

export const IMAGE = "registry.example.com/shop";

/** `service` is laid over the app's own keys. The database's URL is a secret, from the command's environment. */
export async function openShop(bed: Bed, service = {}, { environment, ...parts }: CloudConfigParts = {}) {
  const keys = {
    image: code(`({ version }) => \`${IMAGE}:\${version}\``),
    port: 8080,
    env: code("() => ({ REDIS_URL: secret(process.env.REDIS_URL) })"),
    migrate: ["app", "migrate"],
    workers: { jobs: ["app", "worker"] },
  };
  const partsWith = (more = {}) => ({
    ...parts,
    environment: { service: { ...keys, ...service, ...more }, ...environment },
  });
  const project = await bed.project(partsWith());
  project.env.REDIS_URL = bed.database.url;
  return {
    project,
    change: (more: object) => project.configure({ config: bed.config(partsWith(more)) }),
    /** Pushes the version's image first. */
    async deploy(version: string, outcome = "deployed", image = {}, ...flags: string[]) {
      await bed.registry.push(`${IMAGE}:${version}`, image);
      return project.expectOutcome(outcome, ["deploy", version, ...flags]);
    },
  };
}

/** Waits until the workers of these releases run, and no others. */
export function workersAreOn(bed: Bed, ...releases: { id: string }[]) {
  const wanted = releases.map(({ id }) => id).join();
  return until(`workers run on [${wanted}]`, async () => (await bed.database.working()).join() === wanted);
}

/** The build that answers at the floating IP, or at a URL. */
export async function buildAt(bed: Bed, target = "/"): Promise<string> {
  return JSON.parse((await bed.request(target)).body).build;
}
