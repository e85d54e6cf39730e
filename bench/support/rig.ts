// Projects on the tests' stand-ins, with no waits, and the clean-up of whatever a measure has started.
import { installCommand, toolDirectory } from "../../scripts/tools.js";
import type { ConfigParts } from "../../test/support/config-text.js";
import { startDigitalOcean } from "../../test/support/digitalocean/start.js";
import { startEc2 } from "../../test/support/ec2/start.js";
import { startMinio } from "../../test/support/minio.js";
import { createProject, type Project, type ProjectOptions } from "../../test/support/project.js";
import { timeToExit, timeToTraffic } from "./timing.js";

export const PLATFORMS = { local: "local", digitalocean: "DigitalOcean", ec2: "EC2" };
export const PASSPHRASE = "the benchmark's passphrase";

const NO_WAITS = {
  checks: [{ path: "/version", version: { json: "version" }, timeout: "20s" }],
  ...{ interval: "10ms", passes: 1, watch: "0s", drain: "0s", lease: undefined },
};

const endings: (() => unknown)[] = [];

export function atEnd(ending: () => unknown): void {
  endings.push(ending);
}

export async function cleanUp(): Promise<void> {
  const ending = endings.pop();
  if (ending) await Promise.resolve().then(ending).finally(cleanUp);
}

function need(tool: string): void {
  if (!toolDirectory(tool)) throw new Error(`${tool} is missing. Install it with: ${installCommand(tool).join(" ")}`);
}

export async function newCloud(kind: "digitalocean" | "ec2") {
  if (kind === "ec2") need("moto");
  const cloud = await (kind === "ec2" ? startEc2() : startDigitalOcean());
  atEnd(cloud.stop);
  return { ...cloud, url: () => `http://${cloud.addresses()[0].host}:${cloud.port}` };
}

export async function newBucket() {
  need("minio");
  const minio = await startMinio();
  atEnd(minio.stop);
  return { ...minio, env: { ...minio.env, PULUMI_CONFIG_PASSPHRASE: PASSPHRASE } };
}

export async function newProject(options: ProjectOptions): Promise<Project> {
  const project = await createProject(options);
  atEnd(() => project.cleanUp());
  return project;
}

export type Site = Awaited<ReturnType<typeof newSite>>;

/** One environment, on a cloud of its own, with nothing deployed yet. Its versions are v1, v2 and so on. */
export async function newSite(
  platform: keyof typeof PLATFORMS,
  { env, ...given }: ConfigParts & Pick<ProjectOptions, "env"> = {},
) {
  const parts = { ...given, environment: { ...NO_WAITS, ...given.environment } };
  const cloud = platform === "local" ? null : await newCloud(platform);
  const project = await newProject(
    cloud ? { config: cloud.config(parts), env: { ...cloud.env, ...env } } : { ...parts, env },
  );
  let count = 0;
  const nextVersion = () => `v${++count}`;
  const url = () => cloud?.url() ?? project.url;
  const deploy = () => timeToExit(() => project.start(["deploy", nextVersion()]));
  return {
    ...{ project, url, nextVersion, deploy },
    status: () => timeToExit(() => project.start(["status"], { json: false })),
    /** Replaces v1, and times the way back to it. It needs `keepBlue`. */
    async rollBack() {
      if (count === 0) await deploy();
      await deploy();
      return timeToTraffic(() => project.start(["rollback"]), url(), "v1");
    },
  };
}
