// How long `--help` and `status` take on an idle machine.
import { median, type Row } from "../support/report.js";
import { newBucket, newSite } from "../support/rig.js";
import { alternate, timeToExit } from "../support/timing.js";

/** Start-up times are short, and so noisy: each round takes several samples. */
const RUNS_A_ROUND = 3;
const TARGET_MS = 500;

function row(title: string, times: number[], target?: number): Row {
  return { title, measured: `median of ${times.length} runs`, value: median(times), unit: "ms", target };
}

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
  return [
    row("Node with an empty script", times.node),
    row("`--help`", times.help, TARGET_MS),
    ...Object.keys(sites).map((name) => row(`\`status\`, ${name}`, times[name], TARGET_MS)),
  ];
}
