// Failed requests while the local platform replaces its machine again and again.
import type { Row } from "../support/report.js";
import { newSite } from "../support/rig.js";

const REPLACEMENTS = 20;
const LIMIT_MS = 30 * 60_000;

export async function load(): Promise<Row[]> {
  const { project, deploy } = await newSite("local");
  await deploy();
  const loads = [false, true].map((keepAlive) =>
    project.load({ clients: 2, slowClients: 1, slowMs: 200, keepAlive, limitMs: LIMIT_MS }),
  );
  for (let count = 0; count < REPLACEMENTS; count++) await deploy();
  for (const { sees } of loads) await sees(`v${REPLACEMENTS + 1}`);
  const reports = await Promise.all(loads.map(({ stop }) => stop()));
  const failures = reports.flatMap((report) => report.failures);
  for (const failure of failures.slice(0, 10)) console.error(failure);
  const measured = `${reports.reduce((total, { requests }) => total + requests, 0)} requests`;
  return [
    { title: `Failed requests in ${REPLACEMENTS} local replacements`, measured, value: failures.length, target: 0 },
  ];
}
