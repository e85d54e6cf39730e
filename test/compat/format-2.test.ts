// The stores of the second release, under today's commands.
import { testFrozenStores } from "./frozen-stores.js";
import { titleOf, type Moment } from "./moments.js";
import { SCENARIOS } from "./scenarios-2.js";

/** The one change that was meant: `status` needs attention while the release with the traffic is without its workers. */
function expectedShow({ shown, checkpoint }: Moment) {
  const { releases = [], traffic, run } = checkpoint ?? {};
  const serving = releases.find(({ id }) => traffic.seen[id] === 100);
  const isIdle = ["stopped", "unsure"].includes(serving?.service?.workers) && run?.command !== "destroy";
  return isIdle && shown.outcome === "ok" ? { ...shown, outcome: "attention", error: "workers-not-running" } : shown;
}

testFrozenStores({
  format: 2,
  scenarios: SCENARIOS,
  expectedShow,
  expectedOf: (command, { done }) => done[titleOf(command)],
});
