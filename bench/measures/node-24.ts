// The same local deploy on two versions of Node. Pulumi's plugin and every helper run on that Node too.
import { delimiter, dirname, join } from "node:path";
import { installCommand, installTool } from "../../scripts/tools.js";
import { executablePath } from "../../src/system/paths.js";
import { ratio, type Row } from "../support/report.js";
import { newSite } from "../support/rig.js";
import { alternate, timeToExit } from "../support/timing.js";

async function deployOn(node: string): Promise<() => Promise<number>> {
  const PATH = [dirname(node), process.env.PATH].join(delimiter);
  const { project, nextVersion } = await newSite("local", { env: { PATH } });
  const deploy = () => timeToExit(() => project.spawn([node, executablePath("cutover"), "deploy", nextVersion()]));
  await deploy();
  return deploy;
}

export async function node24(rounds: number): Promise<Row[]> {
  if (!process.version.startsWith("v20.")) throw new Error("Run it with Node 20, which is the other side.");
  const folder = installTool("node24");
  if (!folder) throw new Error(`Node 24 is missing. Install it with: ${installCommand("node24").join(" ")}`);
  const sides = { newer: await deployOn(join(folder, "node")), older: await deployOn(process.execPath) };
  const times = await alternate(rounds, sides);
  return [ratio("A deploy on Node 24 / Node 20, local", times.newer, times.older, 1.5)];
}
