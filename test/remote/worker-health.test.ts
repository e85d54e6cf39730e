import { findWorkerProblem } from "../../src/remote/worker-health.js";
import { captured, withContainer } from "./inspections.js";

const name = "cutover-worker-jobs";
const ownLog = { kind: "container", name };
const MINUTE = 60_000;

const messageFor = (inspection) => findWorkerProblem(inspection)?.message;

/** The worker runs after that many restarts, of which Docker remembers only these exit codes. */
function afterExits(RestartCount: number, codes: number[], agoMs = MINUTE) {
  const inspection = withContainer(captured("worker-crashed"), name, { RestartCount, uptimeMs: agoMs });
  const workerExits = codes.map((code) => ({ name, exitCode: String(code), atMs: inspection.nowMs - agoMs }));
  return { ...inspection, workerExits };
}

test.each([
  ["worker-crashed", "the worker jobs has crashed 5 times, last with exit code 3", ownLog],
  ["restarting", "the worker jobs keeps exiting with code 5, and has been restarted 3 times", ownLog],
  ["worker-stopped", "the worker jobs is not running", ownLog],
  ["docker-down", "Docker, which runs its workers, is down", { kind: "unit", name: "docker" }],
])("the problem in %s is named, with the log that says more", (file, message, log) => {
  expect(findWorkerProblem(captured(file))).toEqual({ message, log });
});

test("there is no problem where the workers run, or where there are none", () => {
  expect([messageFor(captured("serving")), messageFor(captured("boot-failed"))]).toEqual([undefined, undefined]);
});

test("a worker that was removed, or never started, has no log to show", () => {
  const neverStarted = withContainer(captured("serving"), name, { State: { Status: "created" } });

  expect(findWorkerProblem(neverStarted)).toEqual({ message: "the worker jobs is not running", log: null });
  expect(findWorkerProblem({ ...captured("serving"), workerCount: 2 })).toEqual({
    message: "a worker's container has been removed",
    log: null,
  });
});

test("crashes that Docker has forgotten count, and exits with 0 do not", () => {
  expect([afterExits(7, [1, 1, 1]), afterExits(9, [0, 0, 1, 1, 1, 1, 1, 1, 1])].map(messageFor)).toEqual(
    Array(2).fill("the worker jobs has crashed 7 times, last with exit code 1"),
  );
});

test.each([
  ["has crashed only four times", afterExits(4, [1, 1, 1, 1])],
  ["often exits on purpose, and has crashed once", afterExits(100, [...Array(63).fill(0), 1])],
  ["has run for 16 minutes since its crashes", afterExits(5, [1, 1, 1, 1, 1], 16 * MINUTE)],
  ["was started by hand after its crashes", afterExits(0, [1, 1, 1, 1, 1])],
])("a worker is well if it %s", (_, inspection) => {
  expect(messageFor(inspection)).toBeUndefined();
});

test("a worker that is between two runs may have exited with 0, but not straight after its start", () => {
  const ranFor = (seconds: number) =>
    withContainer(captured("restarting"), name, {
      State: { ExitCode: 0, StartedAt: "2030-01-01T00:00:00Z", FinishedAt: `2030-01-01T00:00:${seconds}Z` },
    });

  expect(messageFor(ranFor(11))).toBeUndefined();
  expect(messageFor(ranFor(10))).toMatch(/keeps exiting with code 0/);
});
