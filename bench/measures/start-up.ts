// `--help` and `status` against a Node that does nothing.
import { mkdtempSync } from "node:fs";
import { ratio, type Row } from "../support/report.js";
import { newBucket, newSite } from "../support/rig.js";
import { alternate, timeToExit } from "../support/timing.js";

/** Start-up times are short, and so noisy: each round takes several samples. */
const RUNS_A_ROUND = 3;
/** `status` may take this many times a bare Node: more where it has to load the AWS SDK. */
const TARGETS = { local: 10, DigitalOcean: 10, EC2: 15, "DigitalOcean and S3": 15 };

export async function startUp(rounds: number): Promise<Row[]> {
  const { bucket, endpoint, env } = await newBucket();
  const sites = {
    local: await newSite("local"),
    DigitalOcean: await newSite("digitalocean"),
    EC2: await newSite("ec2"),
    "DigitalOcean and S3": await newSite("digitalocean", { top: { state: { url: `s3://${bucket}`, endpoint } }, env }),
  };
  for (const site of Object.values(sites)) await site.deploy();
  const { project } = sites.local;
  const sides: Record<string, () => Promise<number>> = {
    node: () => timeToExit(() => project.spawn([process.execPath, "-e", ""])),
    help: () => timeToExit(() => project.start(["--help"], { json: false })),
    ...Object.fromEntries(Object.entries(sites).map(([name, site]) => [name, site.status])),
  };
  const times = await alternate(rounds * RUNS_A_ROUND, sides, { warmUps: 1 });
  const { cold } = await alternate(rounds, {
    cold: () => {
      const empty = { XDG_CACHE_HOME: mkdtempSync(project.path("cache-")) };
      return timeToExit(() => project.start(["status"], { json: false, env: empty }));
    },
  });
  return [
    ratio("`--help` / bare Node", times.help, times.node, 2),
    ...Object.entries(TARGETS).map(([name, target]) =>
      ratio(`\`status\` / bare Node, ${name}`, times[name], times.node, target),
    ),
    ratio("`status` / bare Node, local, with an empty cache", cold, times.node),
  ];
}
