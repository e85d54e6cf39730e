// Failed requests while the local platform replaces its machines again and again.
import { findHaproxy } from "../../scripts/tools.js";
import type { Row } from "../support/report.js";
import { newSite } from "../support/rig.js";

const REPLACEMENTS = 20;
const LIMIT_MS = 30 * 60_000;

async function replaceUnderLoad(what: string, parts: object, clients: object[]): Promise<Row[]> {
  const { project, deploy } = await newSite("local", parts);
  await deploy();
  const loads = clients.map((options) => project.load({ slowMs: 200, limitMs: LIMIT_MS, ...options }));
  for (let count = 0; count < REPLACEMENTS; count++) await deploy();
  for (const { sees } of loads) await sees(`v${REPLACEMENTS + 1}`);
  const reports = await Promise.all(loads.map(({ stop }) => stop()));
  const failures = reports.flatMap((report) => report.failures);
  for (const failure of failures.slice(0, 10)) console.error(failure);
  const measured = `${reports.reduce((total, { requests }) => total + requests, 0)} requests`;
  return [{ title: `Failed requests in ${REPLACEMENTS} ${what}`, measured, value: failures.length, target: 0 }];
}

export function load(): Promise<Row[]> {
  const clients = [false, true].map((keepAlive) => ({ clients: 2, slowClients: 1, keepAlive }));
  return replaceUnderLoad("local replacements", {}, clients);
}

export function steps(): Promise<Row[]> {
  if (!findHaproxy()) throw new Error("HAProxy is missing. Install it with your system's package manager.");
  const environment = { steps: [10, 50].map((weight) => ({ weight, for: "2s" })), minRequests: 10, interval: "100ms" };
  const clients = [{ clients: 12, slowClients: 4, keepAlive: true }];
  return replaceUnderLoad(
    "stepped replacements of 3 machines",
    { local: { count: 3, balancer: true }, environment },
    clients,
  );
}
