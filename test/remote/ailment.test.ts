import { ailmentOf } from "../../src/remote/ailment.js";

const NOW = Date.UTC(2030, 0, 1);
const name = "cutover-worker-jobs";

/** The worker runs, and Docker remembers only these exit codes of its restarts. */
function messageFor(restarts: number, codes: number[]) {
  const deaths = codes.map((code) =>
    JSON.stringify({ time: NOW / 1000 - 60, Actor: { Attributes: { name, exitCode: String(code) } } }),
  );
  const lines = { workers: ["1"], docker: ["answers"], death: deaths };
  const state = { Status: "running", ExitCode: 0, OOMKilled: false, StartedAt: "", FinishedAt: "" };
  return ailmentOf((word) => lines[word], [{ name, restarts, uptimeMs: 60_000, state }], NOW)?.message;
}

test("a worker that keeps crashing ails, also where Docker has forgotten its first crashes", () => {
  expect([messageFor(7, [1, 1, 1]), messageFor(9, [0, 0, 1, 1, 1, 1, 1, 1, 1])]).toEqual(
    Array(2).fill("the worker jobs has crashed 7 times, last with exit code 1"),
  );
});

test("one crash of a worker that often exits on purpose is no ailment", () => {
  expect(messageFor(100, [...Array(63).fill(0), 1])).toBeUndefined();
});
