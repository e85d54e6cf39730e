/** The suites that may start Pulumi. All others are in `npm run test:fast`. */
export const ENGINE_SUITES = [
  "/test/(clouds|e2e|examples|faults|recipes)/[^/]+$",
  "/test/engine/(?!set-up)[^/]+$",
  "/test/platforms/[^/]+-contract\\.test\\.ts$",
  "\\.(engine\\.test|crash|live|real|tutorial)\\.ts$",
];

/** Suites that start no engine, and yet take long. */
export const LONG_SUITES = [
  "/test/compat/[^/]+$",
  "/test/simulation/(histories|planted-bugs)\\.test\\.ts$",
  "/test/state/race\\.test\\.ts$",
];

/** Whole stories through the built CLI or the engine, which `npm run test:integration` runs and a bare `npm test` does not. */
export const INTEGRATION_SUITES = [
  "/test/(clouds|compat|examples|faults|recipes)/[^/]+$",
  "/test/e2e/(all|checks|damage|fleet|hooks|operate|secrets|shared-state|stacks-|state-move)[^/]+$",
  "/test/engine/(backends|newer-cli|recovery|sdk-version)\\.test\\.ts$",
  "/test/platforms/cloud-balancers\\.test\\.ts$",
];

/** `npm run test:planted` runs it, and a bare `npm test` does not. */
export const PLANTED_SUITE = "/test/simulation/planted-bugs\\.test\\.ts$";

/** Suites on guests that race a clock: a hold or a handover under load, or a boot within a short deadline. */
export const TIMED_GUEST_SUITES = ["/test/real/(apps|doors|fleet|hold|verdict|volume)\\.real\\.ts$"];

export const isAmong = (suites, path) => suites.some((pattern) => new RegExp(pattern).test(path));
