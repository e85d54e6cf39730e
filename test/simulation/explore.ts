// Runs random histories, and reports what they covered or the first that broke a promise.
import fc from "fast-check";
import { fleetHistory, history, runHistory } from "./history.js";

export { compare, record } from "./recording.js";

export async function explore({ histories, seed, path, focus, fleets }) {
  const tally = { histories: 0, commands: 0, kills: 0, outages: 0, otherStores: 0, outcomes: {} };
  const property = fc.asyncProperty(fleets ? fleetHistory : history, async (plan) => {
    const { processes, neverHadOutage, wasRestored } = await runHistory(plan, focus);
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
    replay: `npm run test:soak -- ${fleets ? "--fleets " : ""}--histories 1 --seed ${seed} --path ${details.counterexamplePath}`,
  };
  return { ...tally, seed, failure };
}
