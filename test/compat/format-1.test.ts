// The stores of the first release, under today's commands.
import { openAtRest, testFrozenStores } from "./frozen-stores.js";
import { titleOf, type Moment } from "./moments.js";
import { SCENARIOS } from "./scenarios-1.js";
import type { Command } from "./scenarios.js";

/** What the first release showed, but for the one change that was meant: going back that is unfinished needs attention. */
function expectedShow({ shown, checkpoint, cloud }: Moment) {
  const { run } = checkpoint ?? {};
  const isGoingBack = run?.failure && run.outcome === null && run.green === cloud.machines[cloud.holder]?.release;
  return isGoingBack ? { ...shown, outcome: "attention", error: "way-back-blocked" } : shown;
}

/** What the first release did, but for the changes that were meant. */
function expectedOf([name, version]: Command, { done, shown }: Moment) {
  const then = done[titleOf([name, version])];
  // A deploy that has undone itself leaves a rollback nothing to do.
  if (name === "rollback" && ["rejected", "rolled-back", "error"].includes(shown.runs.at(-1)?.outcome))
    return { ...then, outcome: "unchanged" };
  // An adopted machine stays as the standby, since it cannot be rebuilt.
  if (name === "deploy" && shown.live?.adopted) return { ...then, standby: shown.live.version };
  // A command that finds production failing says so.
  if (
    then.serving === null &&
    then.live === "shy" &&
    ["resume", "abort"].includes(name) &&
    !then.outcome.startsWith("attention")
  )
    return { ...then, outcome: "attention: not-serving" };
  return then;
}

const FROZEN = { format: 1, scenarios: SCENARIOS, expectedShow, expectedOf };

testFrozenStores(FROZEN);

test("a freeze can be lifted", async () => {
  const sim = await openAtRest(FROZEN, "frozen");

  expect(await sim.run("lock", "release")).toMatchObject({ outcome: "ok", lock: null });
  await sim.deployed("v3");
});

test("a release of that time is rebuilt from today's config, and the result says so", async () => {
  const sim = await openAtRest(FROZEN, "idle");

  expect(await sim.run("rollback")).toMatchObject({
    outcome: "restored",
    live: { version: "v1" },
    warnings: [expect.stringContaining("today's config")],
  });
});
