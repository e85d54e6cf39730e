import { formatDuration, parseDuration } from "../../src/system/durations.js";

test.each([
  ["500ms", 500],
  ["30s", 30_000],
  ["1.5m", 90_000],
  ["2 hours", 7_200_000],
  ["1m30s", 90_000],
  [" 7 Days ", 604_800_000],
  ["0s", 0],
])("%j is %d ms", (text, ms) => {
  expect(parseDuration(text)).toBe(ms);
});

test.each(["", "30", "s", "-5s", "1,5m", "5 parsecs", "1M", "1s later", "1e3s"])("%j is not a duration", (text) => {
  expect(parseDuration(text)).toBeNull();
});

test("durations are shown in at most two units", () => {
  expect([250, 4_250, 200_000, 3_600_000, 187_200_000].map(formatDuration)).toEqual([
    "250ms",
    "4.2s",
    "3m 20s",
    "1h",
    "2d 4h",
  ]);
});
