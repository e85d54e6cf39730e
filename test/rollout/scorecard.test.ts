import { baselineOf, failingStretch } from "../../src/rollout/health/requests/baseline.js";
import { Scorecard } from "../../src/rollout/health/requests/scorecard.js";
import { NO_TRAFFIC } from "../../src/rollout/health/requests/waits.js";
import type { Traffic } from "../../src/rollout/model/state.js";
import { summarize } from "../../src/system/request-log.js";
import { watchMany } from "../simulation/watches.js";

const times = (count: number, value: number): number[] => Array(count).fill(value);

/** Two looks, of which the first finds everything. In the watch, blue had its requests in the 10 s before. */
function judged(phase: "step" | "watch", green: Partial<Traffic>, blue: Partial<Traffic>, rules = {}) {
  const card = new Scorecard({ minRequests: 100, ...rules }, phase === "step");
  const window = { green: { ...NO_TRAFFIC, ...green }, blue: { ...NO_TRAFFIC, ...blue } };
  if (phase === "watch") {
    card.baseline = baselineOf({ slices: [{ ...window.blue, agoMs: 0 }], openMs: window.blue.openMs }, 10_000, 0);
    window.blue = NO_TRAFFIC;
  }
  card.take(window, 10_000);
  const stillOpen = ({ openMs }: Traffic) => ({ ...NO_TRAFFIC, openMs });
  card.take({ green: stillOpen(window.green), blue: stillOpen(window.blue) }, 10_000);
  return card;
}

describe.each(["step", "watch"] as const)("in a %s", (phase) => {
  test.each([
    ["a third still hang", { openMs: times(100, 36_000) }, {}, "fail"],
    ["the first of a third hang", { openMs: [...times(5, 36_000), ...times(95, 9000)] }, { requests: 40 }, "fail"],
    ["a third hang until their visitors leave", { leftMs: times(100, 5000) }, {}, "fail"],
    ["visitors leave early", { leftMs: times(100, 1200) }, {}, "pass"],
    ["visitors leave blue as late", { leftMs: times(100, 5000) }, { leftMs: times(200, 5000) }, "pass"],
    ["a few leave a page that was slow before", { leftMs: times(12, 5000) }, { leftMs: times(9, 5000) }, "pass"],
    [
      "all leave, and blue had a slow page",
      { requests: 0, leftMs: times(100, 5000) },
      { answeredMs: times(9, 8000) },
      "fail",
    ],
    ["blue answered long polls", { openMs: times(100, 100_000) }, { answeredMs: times(9, 120_000) }, "pass"],
    ["blue still holds long polls", { openMs: times(100, 40_000) }, { openMs: times(9, 45_000) }, "pass"],
    ["green answers its long polls", { openMs: times(100, 40_000), answeredMs: [50_000] }, {}, "pass"],
    ["one request of blue's was slow", { openMs: times(100, 36_000) }, { answeredMs: [120_000] }, "fail"],
    ["all get 404", { clientErrors: 200 }, {}, "fail"],
    ["half get 404", { clientErrors: 100 }, {}, phase === "step" ? "fail" : "pass"],
    ["a scanner meets both", { requests: 5000, clientErrors: 4800 }, { clientErrors: 576 }, "pass"],
  ])("%s", (_, green, blue, verdict) => {
    expect(judged(phase, { requests: 200, ...green }, { requests: 600, ...blue }).rule(true).verdict).toBe(verdict);
  });

  test("requests that may yet hang are waited for, unless they are few or blue had the like", () => {
    const suspenseMs = (open: number, blue = {}) =>
      judged(phase, { requests: 200, openMs: times(open, 3000) }, { requests: 400, ...blue }).suspenseMs;

    expect([suspenseMs(100), suspenseMs(2), suspenseMs(100, { answeredMs: times(150, 25_000) })]).toEqual([
      35_000, 0, 0,
    ]);
    expect(suspenseMs(100, { answeredMs: [3000] })).toBe(35_000);
  });

  test("a long poll is not held against maxErrorRate", () => {
    const polls = { requests: 200, openMs: times(50, 40_000), answeredMs: times(50, 55_000) };

    expect(judged(phase, polls, polls, { maxErrorRate: 0.01 }).rule(true).verdict).toBe("pass");
  });
});

test.each([
  ["5% fail", { errors: 10 }, "pass", "it failed 10 of 200"],
  ["all get 404", { clientErrors: 200 }, "pass", "4xx"],
  ["30% fail", { errors: 60 }, "fail", "it failed 60 of 200"],
])("after a blue with no traffic, where %s", (_, green, verdict, concern) => {
  const card = judged("watch", { requests: 200, ...green }, {});

  expect([card.rule(true).verdict, card.concern]).toEqual([verdict, expect.stringContaining(concern)]);
});

describe("recent requests", () => {
  const third = Array.from({ length: 100 }, (_, index) => (index % 10 < 3 ? 500 : 200));
  /** `statuses` has the oldest first. */
  function isFailing(statuses: number[], agoMs = 0, openMs: number[] = []) {
    const ended = statuses.map((status, atMs) => ({ atMs, status, waitedMs: 0 })).reverse();
    return failingStretch(summarize(ended, openMs, statuses.length + agoMs, { lastMs: Infinity })) !== null;
  }

  test("failures count from the first request on, and after any number of successes", () => {
    expect([isFailing(third), isFailing([...times(19_000, 200), ...third])]).toEqual([true, true]);
  });

  test("they no longer count once successes have followed, or they are old", () => {
    expect([isFailing([...third, ...times(25, 200)]), isFailing(third, 20 * 60_000)]).toEqual([false, false]);
  });

  test("an outage that is over does not excuse the next release, and a steady share of errors does", () => {
    function tolerated(statuses: number[]) {
      const ended = statuses.map((status, atMs) => ({ atMs, status, waitedMs: 0 })).reverse();
      return baselineOf(summarize(ended, [], statuses.length, { lastMs: Infinity }), 60_000, 0).tolerated;
    }

    expect(tolerated([...times(300, 200), ...times(600, 500), ...times(300, 200)])).toBeLessThan(0.1);
    expect(
      tolerated(Array.from({ length: 1200 }, (_, index) => (index % 20 === 0 ? 500 : 200))),
    ).toBeGreaterThanOrEqual(0.1);
  });

  test("requests that hang count before they end", () => {
    const hang = (ms: number) => isFailing(times(100, 200), 0, times(50, ms));

    expect([hang(70_000), hang(50_000)]).toEqual([true, false]);
  });
});

// `npm run bench -- judging` has 10,000 of each.
test("a green that fails 30%, or 5% against 0.1%, is rolled back after a median of at most 30, or 300, of its requests", () => {
  expect(watchMany({ perSecond: 1, blue: 0.001, green: 0.3 }, 200).medianRequests).toBeLessThanOrEqual(30);
  expect(watchMany({ perSecond: 10, blue: 0.001, green: 0.05 }, 200).medianRequests).toBeLessThanOrEqual(300);
});

test.each([0.1, 100])("at %s requests a second, at most 0.5%% of equal releases are rolled back", (perSecond) => {
  const visitors = { perSecond, blue: 0.005, green: 0.005, cancel: true, scan: true };

  expect(watchMany(visitors, 400).rolledBack).toBeLessThanOrEqual(0.005);
});
