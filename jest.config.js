export default {
  roots: ["<rootDir>/test"],
  testMatch: ["**/*.test.ts"],
  extensionsToTreatAsEsm: [".ts"],
  moduleNameMapper: { "^(\\.{1,2}/.*)\\.js$": "$1" },
  transform: { "\\.ts$": ["@swc/jest", { jsc: { target: "es2022", parser: { syntax: "typescript" } } }] },
  globalSetup: "<rootDir>/test/support/global-set-up.js",
  setupFilesAfterEnv: ["<rootDir>/test/support/no-engine.ts"],
  testSequencer: "<rootDir>/test/support/long-first.js",
  // One more than the two cores that the time limits allow for, since the suites often wait.
  maxWorkers: 3,
  testTimeout: 240_000,
};
