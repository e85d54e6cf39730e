// A deploy and a rollback against the plain script, each on a DigitalOcean stand-in of its own.
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { packageRoot } from "../../src/system/paths.js";
import { ratio, type Row } from "../support/report.js";
import { newCloud, newProject, newSite, PASSPHRASE } from "../support/rig.js";
import { alternate, timeToExit } from "../support/timing.js";

async function plainScript(): Promise<() => Promise<number>> {
  const cloud = await newCloud("digitalocean");
  const project = await newProject({ config: null, env: { ...cloud.env, PULUMI_CONFIG_PASSPHRASE: PASSPHRASE } });
  project.env.PULUMI_BACKEND_URL = pathToFileURL(project.directory).href;
  const script = [process.execPath, join(packageRoot(), "bench/plain-script.js"), String(cloud.port)];
  let count = 0;
  return async () => {
    const versions = count++ === 0 ? ["v1"] : [`v${count}`, `v${count - 1}`];
    const elapsed = await timeToExit(() => project.spawn([...script, ...versions]));
    if (cloud.machines().length !== 1) throw new Error("The plain script did not leave exactly one machine.");
    return elapsed;
  };
}

export async function replacement(rounds: number): Promise<Row[]> {
  const script = await plainScript();
  const { deploy } = await newSite("digitalocean");
  const { rollBack } = await newSite("digitalocean", { environment: { keepBlue: "1h" } });
  await script();
  await deploy();
  const times = await alternate(rounds, { script, deploy, rollBack });
  return [
    ratio("Replacement / plain script", times.deploy, times.script, 0.7),
    ratio("Rollback to a standby / plain script", times.rollBack, times.script, 0.1),
  ];
}
