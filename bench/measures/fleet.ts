// What more machines cost: time, requests to DigitalOcean's API, and memory.
import type { Row } from "../support/report.js";
import { ratio } from "../support/report.js";
import { newCloud, newProject } from "../support/rig.js";
import { timeToExit } from "../support/timing.js";
import { peaksOf } from "./memory.js";

const BOOT_MS = 10_000;
const MINUTE_MS = 60_000;

/** With cutover's own `interval` and `passes`, which decide how often it asks. */
async function newFleet(count: number, environment = {}) {
  const cloud = await newCloud("digitalocean");
  cloud.settings.bootMs = BOOT_MS;
  const config = cloud.config({
    options: { count, balancer: true },
    environment: { lease: undefined, ...environment },
  });
  const project = await newProject({ config, env: cloud.env });
  let versions = 0;
  const start = () => project.start(["deploy", `v${++versions}`]);
  await timeToExit(start);
  return { cloud, start };
}

export async function fleet(rounds: number): Promise<Row[]> {
  const noWaits = { interval: "10ms", passes: 1, watch: "0s" };
  const sides = [await newFleet(1, noWaits), await newFleet(10, noWaits)];
  const times = [[], []];
  for (let round = 0; round < rounds; round++)
    for (const side of round % 2 === 0 ? [0, 1] : [1, 0]) times[side].push(await timeToExit(sides[side].start));

  const usual = { interval: undefined, passes: undefined, watch: "30s", steps: [{ weight: 10, for: "30s" }] };
  const [small, large] = [await newFleet(1, usual), await newFleet(50, usual)];
  const peaks = [await peaksOf(small.start()), await peaksOf(large.start())];
  const sent = large.cloud.calls().map(({ at }) => at);
  const busiest = Math.max(...sent.map((start) => sent.filter((at) => at >= start && at < start + MINUTE_MS).length));
  return [
    ratio("Replacing 10 / 1 machines", times[1], times[0], 1.3),
    {
      title: "Requests in the busiest minute, 50 machines",
      measured: `${sent.length} in two deploys`,
      value: busiest,
      target: 250,
    },
    ratio("Peak memory, 50 / 1 machines", [peaks[1].own], [peaks[0].own], 1.5, "MB"),
  ];
}
