// `npm run test:real`: the tests on real guests. Arguments go to Jest, so `npm run test:real -- bed` picks a file.
import { TIMED_GUEST_SUITES } from "../support/suites.js";
import { installAppRoots } from "./bed/app-roots.js";
import { prepareBed, runOnBed } from "./bed/enter.js";

await prepareBed();
// Only `npm run test:crash` needs these images.
if (process.argv.some((word) => word.includes("crash"))) installAppRoots(["express", "php"]);
await import("../support/offline.js");
process.env.TEST_QUICK_START ??= "true";

const jest = ["npm", "run", "--silent", "jest", "--", "--config", "test/real/jest.config.js"];
const chosen = process.argv.slice(2);
// Two suites on guests leave the cores idle whenever both wait. Only those that race a clock need that room.
const everything = [TIMED_GUEST_SUITES, ["--maxWorkers=4", "--testPathIgnorePatterns", ...TIMED_GUEST_SUITES]];
for (const args of chosen.length > 0 ? [chosen] : everything) {
  const code = await runOnBed([...jest, ...args]);
  process.exitCode ||= code;
}
