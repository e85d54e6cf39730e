import { join } from "node:path";
import { packageRoot } from "../../src/system/paths.js";

/**
 * Variables that save CPU time in each process of a deploy. The global set-up switches them on, so the benchmark and the live
 * test go without. So do the tests of the package and of the newest SDK, which must see what a user would.
 */
export const QUICK_START = process.env.TEST_QUICK_START === "true" && {
  NODE_OPTIONS: `--require ${JSON.stringify(join(packageRoot(), "test/support/lazy-sdk.cjs"))}`,
  // With it, every Node process starts by parsing all the certificates that it trusts.
  NODE_EXTRA_CA_CERTS: undefined,
  // The Pulumi CLI ends before it needs to collect much garbage.
  GOGC: "800",
};
