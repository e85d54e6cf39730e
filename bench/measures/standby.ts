// A rollback against a deploy, both on the local platform.
import { ratio, type Row } from "../support/report.js";
import { newSite } from "../support/rig.js";
import { alternate } from "../support/timing.js";

export async function standby(rounds: number): Promise<Row[]> {
  const { deploy } = await newSite("local");
  const { rollBack } = await newSite("local", { environment: { keepBlue: "1h" } });
  await deploy();
  const times = await alternate(rounds, { deploy, rollBack });
  return [ratio("Rollback to a standby / deploy, local", times.rollBack, times.deploy, 0.2)];
}
