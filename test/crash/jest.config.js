import standard from "../../jest.config.js";

export default {
  ...standard,
  rootDir: "../..",
  // The folders beside this one have cases that run only here: see test/support/matrix.ts.
  testMatch: [
    "**/test/crash/*.crash.ts",
    "**/test/{clouds,compat,e2e,examples,faults}/*.test.ts",
    "**/test/simulation/histories.test.ts",
    "**/test/state/race.test.ts",
  ],
  // Kills are aimed at instants, which a busy machine misses.
  maxWorkers: 2,
  globals: { FULL_MATRIX: true },
  testTimeout: 30 * 60_000,
};
