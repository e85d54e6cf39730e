import { execFile } from "node:child_process";
import { join } from "node:path";
import { packageRoot } from "../../src/system/paths.js";
import { PLANTED_BUGS } from "./planted-bugs.js";

/** Fixed, so that a run of the tests never depends on luck. `npm run test:soak` picks a new one each time. */
const SEED = "20300101";

function soak(...args: string[]): Promise<{ histories: number; kills: number; outcomes: object; failure }> {
  return new Promise((resolve, reject) => {
    execFile(process.execPath, [join(packageRoot(), "test/simulation/soak.js"), ...args], (error, stdout, stderr) =>
      stdout === "" ? reject(new Error(stderr, { cause: error })) : resolve(JSON.parse(stdout)),
    );
  });
}

test("1,000 random histories keep every promise, and converge once faults stop", async () => {
  const report = await soak("--histories", "1000", "--seed", SEED);

  expect(report.failure).toBe(false);
  expect(report.histories).toBe(1000);
  expect(report.kills).toBeGreaterThan(250);
  expect(report.outages).toBeGreaterThan(250);
  expect(report.otherStores).toBeGreaterThan(25);
  for (const outcome of [
    "deployed",
    "staged",
    "restored",
    "aborted",
    "rolled-back",
    "locked",
    "attention",
    "destroyed",
  ]) {
    expect(report.outcomes[outcome]).toBeGreaterThan(5);
  }
}, 600_000);

test.each(Object.entries(PLANTED_BUGS))("a planted bug is caught: %s", async (name, { breaks }) => {
  const { failure } = await soak("--histories", "2000", "--seed", SEED, "--plant", name);

  expect(failure.message?.split("\n")[0]).toMatch(breaks);
});

test("the command that a failure prints replays it exactly", async () => {
  const planted = ["--plant", "strays are never swept"];
  const { failure } = await soak("--histories", "2000", "--seed", SEED, ...planted);

  const replayed = await soak(...failure.replay.split(" -- ")[1].split(" "), ...planted);

  expect(replayed.histories).toBe(0);
  expect(replayed.failure.message).toBe(failure.message);
});
