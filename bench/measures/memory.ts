// The peak of the summed resident memory of a deploy's processes.
import { execFile } from "node:child_process";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { promisify } from "node:util";
import { packageRoot } from "../../src/system/paths.js";
import type { Running } from "../../test/support/cli-run.js";
import type { Row } from "../support/report.js";
import { newSite, PLATFORMS } from "../support/rig.js";
import { timeToExit } from "../support/timing.js";

const PAUSE_MS = 25;

async function processTree(root: number) {
  const { stdout } = await promisify(execFile)("ps", ["-axww", "-o", "pid=,ppid=,rss=,command="], { maxBuffer: 1e8 });
  const all = [...stdout.matchAll(/^ *(\d+) +(\d+) +(\d+) (.*)$/gm)].map(([, pid, parent, kibibytes, command]) => ({
    ...{ pid: Number(pid), parent: Number(parent), command },
    megabytes: (Number(kibibytes) * 1024) / 1e6,
  }));
  const tree = all.filter(({ pid }) => pid === root);
  for (const member of tree) {
    // Between fork and exec, a child shows its parent's command and memory, which it shares.
    tree.push(...all.filter(({ parent, command }) => parent === member.pid && command !== member.command));
  }
  return tree;
}

export async function peaksOf(running: Running): Promise<{ own: number; all: number }> {
  const dist = join(packageRoot(), "dist");
  const sum = (processes: { megabytes: number }[]) => processes.reduce((total, { megabytes }) => total + megabytes, 0);
  const peaks = { own: 0, all: 0 };
  while (running.isRunning()) {
    const tree = await processTree(running.pid);
    peaks.own = Math.max(peaks.own, sum(tree.filter(({ command }) => command.includes(dist))));
    peaks.all = Math.max(peaks.all, sum(tree));
    await sleep(PAUSE_MS);
  }
  await timeToExit(() => running);
  return peaks;
}

export async function memory(): Promise<Row[]> {
  const rows: Row[] = [];
  for (const platform of ["local", "digitalocean", "ec2"] as const) {
    const { project, nextVersion } = await newSite(platform);
    const deploy = () => peaksOf(project.start(["deploy", nextVersion()]));
    const [first, second] = [await deploy(), await deploy()];
    rows.push({
      title: `Peak memory in a deploy, ${PLATFORMS[platform]}`,
      measured: `${Math.round(Math.max(first.all, second.all))} MB with Pulumi and plugins`,
      ...{ value: Math.max(first.own, second.own), unit: "MB", target: 400 },
    });
  }
  return rows;
}
