import { execFile } from "node:child_process";
import { join } from "node:path";
import { packageRoot } from "../../src/system/paths.js";

/** As in `npm run test:soak`. A history makes much short-lived garbage, which a larger nursery collects less often. */
const SOAK = ["--min-semi-space-size=32", join(packageRoot(), "test/simulation/soak.js")];

/** Runs soak.js with these arguments, and returns its report. */
export function soak(...args: string[]): Promise<{ histories: number; kills: number; outcomes: object; failure }> {
  return new Promise((resolve, reject) => {
    execFile(process.execPath, [...SOAK, ...args], (error, stdout, stderr) =>
      stdout === "" ? reject(new Error(stderr, { cause: error })) : resolve(JSON.parse(stdout)),
    );
  });
}
