// `npm run test:real`: the tests on real guests. Arguments go to Jest, so `npm run test:real -- bed` picks a file.
import { prepareBed, runOnBed } from "./bed/enter.js";

await prepareBed();
await import("../support/offline.js");
process.env.TEST_QUICK_START ??= "true";

const jest = ["npm", "run", "--silent", "jest", "--", "--config", "test/real/jest.config.js"];
process.exitCode = await runOnBed([...jest, ...process.argv.slice(2)]);
