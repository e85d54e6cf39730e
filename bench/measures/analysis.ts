// How often, and how soon, the comparison with blue rolls a release back. The rollouts are simulated, from a fixed seed.
import { rollOutMany, type Releases } from "../../test/simulation/rollouts.js";
import type { Row } from "../support/report.js";

const ROLLOUTS = 10_000;

function falseAlarms(title: string, releases: Releases, target?: number): Row {
  const value = 100 * rollOutMany(releases, ROLLOUTS).rolledBack;
  return { title: `Rolled back: ${title}`, measured: `${ROLLOUTS} rollouts`, value, unit: "%", target };
}

function delay(green: number, target?: number): Row {
  const { rolledBack, medianRequests } = rollOutMany({ blue: 0.001, green }, ROLLOUTS);
  const title = `Green's requests until a rollback, at ${100 * green}% against 0.1%`;
  return {
    title,
    measured: `${(100 * rolledBack).toFixed(1)}% of ${ROLLOUTS} rolled back`,
    value: medianRequests,
    target,
  };
}

export async function analysis(): Promise<Row[]> {
  return [
    falseAlarms("both fail 0.1%", { blue: 0.001, green: 0.001 }, 1),
    falseAlarms("both fail 0.5%", { blue: 0.005, green: 0.005 }, 1),
    falseAlarms("both fail 0.1%, and share an outage", { blue: 0.001, green: 0.001, hasOutage: true }, 1),
    falseAlarms("both fail 0.5%, in clumps of 5", { blue: 0.005, green: 0.005, clump: 5 }),
    delay(0.005),
    delay(0.02, 300),
    delay(0.05),
  ];
}
