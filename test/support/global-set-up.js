import { findHaproxy, installTool } from "../../scripts/tools.js";

export default async function globalSetUp() {
  // A server that cannot be installed is reported by the suite that needs it.
  for (const tool of ["moto", "minio", "actionlint", "prometheus"]) installTool(tool);
  process.env.TEST_HAS_HAPROXY = String(findHaproxy());
  process.env.TEST_QUICK_START ??= "true";
  // Here, and not in a test's own set-up: a test has only a copy of process.env, which its child processes do not inherit.
  await import("./offline.js");
}
