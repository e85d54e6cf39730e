import standard from "../../jest.config.js";

export default {
  ...standard,
  rootDir: "../..",
  testMatch: ["**/test/real/*.real.ts"],
  // run.js has done it, while there still was a network to install from.
  globalSetup: undefined,
  // A boot keeps more than one core busy.
  maxWorkers: 2,
  testTimeout: 360_000,
};
