export default {
  roots: ["<rootDir>/test"],
  testMatch: ["**/*.test.ts"],
  extensionsToTreatAsEsm: [".ts"],
  moduleNameMapper: { "^(\\.{1,2}/.*)\\.js$": "$1" },
  transform: {
    "\\.ts$": ["@swc/jest", { jsc: { target: "es2022", parser: { syntax: "typescript" } } }],
    "\\.(sh|py|txt|mustache)$": "<rootDir>/test/support/text-transform.js",
  },
  testEnvironment: "<rootDir>/test/support/environment.js",
  globalSetup: "<rootDir>/test/support/global-set-up.js",
  setupFilesAfterEnv: ["<rootDir>/test/support/no-engine.ts", "<rootDir>/test/support/forget-placeholders.ts"],
  testSequencer: "<rootDir>/test/support/long-first.js",
  reporters: ["default", "<rootDir>/test/support/suite-times.js"],
  // A suite waits for about half of its time, so this many keep two cores busy.
  maxWorkers: 4,
  testTimeout: 240_000,
};
