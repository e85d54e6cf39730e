// The command's memory through a watch with many checks.
import { OWN_MEMORY_MB, sampleMemory } from "../support/own-memory.js";
import { median, type Row } from "../support/report.js";
import { newSite } from "../support/rig.js";
import { timeToExit } from "../support/timing.js";

const CHECKS = Array.from({ length: 100 }, (_, index) => ({
  ...{ name: `check ${index}`, path: "/version" },
  ...{ version: { json: "version" }, timeout: "20s" },
}));

export async function longWatch(): Promise<Row[]> {
  const { project, nextVersion } = await newSite("local", {
    environment: { checks: CHECKS, interval: "50ms", watch: "200s" },
  });
  const running = project.start(["deploy", nextVersion()]);
  const samples = await sampleMemory(running.pid, running.isRunning);
  await timeToExit(() => running);
  const quarter = (index: number) =>
    Math.round(median(samples.slice((samples.length * index) / 4, (samples.length * (index + 1)) / 4)));
  return [
    {
      title: "Own memory in a watch of 200 s, 100 checks",
      measured: `${[0, 1, 2, 3].map(quarter).join(", ")} MB by quarter`,
      ...{ value: Math.max(...samples), unit: "MB", target: OWN_MEMORY_MB },
    },
  ];
}
