import { eValueOf, NO_EVIDENCE, weigh } from "../../src/rollout/health/requests/evidence.js";
import { ruleOnCounts } from "../../src/rollout/health/requests/verdict.js";
import { rollOutMany } from "../simulation/rollouts.js";

const windowOf = (green: number, blue: number) => ({
  green: { requests: 25, errors: green },
  blue: { requests: 475, errors: blue },
});

test("the e-value follows its formula", () => {
  let evidence = NO_EVIDENCE;
  const values = [windowOf(2, 0), windowOf(3, 1), windowOf(2, 0)].map((window) =>
    eValueOf((evidence = weigh(evidence, window))),
  );

  expect(values.map((value) => value.toFixed(2))).toEqual(["8.41", "80.97", "771.66"]);
});

test("one window alone never rolls back, and is not called a pass", () => {
  const window = { green: { requests: 500, errors: 500 }, blue: { requests: 500, errors: 0 } };

  expect(
    ruleOnCounts({ ...window, evidence: weigh(NO_EVIDENCE, window), isCompared: true }, { minRequests: 300 }, true)
      .verdict,
  ).toBe("inconclusive");
});

test("a green that fails 2% against blue's 0.1% is rolled back after a median of at most 300 of its requests", () => {
  const { rolledBack, medianRequests } = rollOutMany({ blue: 0.001, green: 0.02 }, 500);

  expect(rolledBack).toBe(1);
  expect(medianRequests).toBeLessThanOrEqual(300);
});

// `npm run bench -- analysis` has 10,000 of each.
test.each([
  ["equal releases", { blue: 0.005, green: 0.005 }],
  ["an outage that both share", { blue: 0.001, green: 0.001, hasOutage: true }],
])("%s: at most 1%% are rolled back", (_, releases) => {
  expect(rollOutMany(releases, 500).rolledBack).toBeLessThanOrEqual(0.01);
});
