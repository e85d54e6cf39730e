// How often, and how soon, a rollout with no key set for it is rolled back. The rollouts are simulated, from a fixed seed.
import { watchMany, type Visitors } from "../../test/simulation/watches.js";
import type { Row } from "../support/report.js";

const ROLLOUTS = 10_000;
const STEPS = [0.05, 0.25];

function delay(green: number, perSecond: number, target?: number, steps?: number[]): Row {
  const { rolledBack, medianRequests } = watchMany({ blue: 0.001, green, perSecond, steps }, ROLLOUTS);
  return {
    title: `Green's requests, ${100 * green}% against 0.1%, ${perSecond} a second${steps ? ", steps" : ""}`,
    measured: `${(100 * rolledBack).toFixed(1)}% of ${ROLLOUTS} rolled back`,
    value: medianRequests,
    target,
  };
}

/** The worst of the error rates, each plain, with visitors who cancel, and with a scanner. */
function falseAlarms(perSecond: number, steps?: number[]): Row {
  const kinds: Partial<Visitors>[] = [{}, { cancel: true }, { scan: true }];
  const shares = [0, 0.005, 0.05].flatMap((rate) =>
    kinds.map((kind) => watchMany({ blue: rate, green: rate, perSecond, steps, ...kind }, ROLLOUTS).rolledBack),
  );
  return {
    title: `Equal releases rolled back, ${perSecond} a second${steps ? ", steps" : ""}`,
    measured: `the worst of ${shares.length} kinds`,
    value: 100 * Math.max(...shares),
    unit: "%",
    target: 0.5,
  };
}

export async function judging(): Promise<Row[]> {
  return [
    ...[delay(0.3, 1, 30), delay(0.3, 10), delay(0.3, 100), delay(0.3, 100, 30, STEPS)],
    ...[delay(0.05, 10, 300), delay(0.05, 100), delay(0.05, 100, 300, STEPS)],
    ...[0.1, 100].flatMap((perSecond) => [falseAlarms(perSecond), falseAlarms(perSecond, STEPS)]),
  ];
}
