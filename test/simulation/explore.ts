// Runs random histories, and reports what they covered or the first that broke a promise.
import fc from "fast-check";
import { fleetHistory, history, runHistory } from "./history.js";
import { withSpares } from "./spare-histories.js";

export { compare, record } from "./recording.js";

export async function explore({ histories, seed, path, focus, fleets, spares }) {
  const tally = { histories: 0, commands: 0, kills: 0, outages: 0, otherStores: 0, sparesTaken: 0, outcomes: {} };
  const property = fc.asyncProperty(withSpares(fleets ? fleetHistory : history, spares), async (plan) => {
    const sim = await runHistory(plan, focus);
    const { processes, neverHadOutage, wasRestored } = sim;
    tally.sparesTaken += sim.spares.taken;
    tally.histories++;
    tally.outages += Number(!neverHadOutage);
    tally.otherStores += Number(wasRestored);
    tally.commands += processes.length;
    for (const { state, result } of processes) {
      if (state === "killed") tally.kills++;
      else tally.outcomes[result.outcome] = (tally.outcomes[result.outcome] ?? 0) + 1;
    }
  });
  const details = await fc.check(property, { numRuns: histories, seed, path, endOnFailure: true });
  const failure = details.failed && {
    message: (details.errorInstance as Error).message,
    replay: `npm run test:soak -- ${fleets ? "--fleets " : ""}${spares ? "--spares " : ""}--histories 1 --seed ${seed} --path ${details.counterexamplePath}`,
  };
  return { ...tally, seed, failure };
}
