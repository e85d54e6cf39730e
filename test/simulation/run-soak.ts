import { execFile } from "node:child_process";
import { join } from "node:path";
import { packageRoot } from "../../src/system/paths.js";

/** Runs soak.js with these arguments, and returns its report. */
export function soak(...args: string[]): Promise<{ histories: number; kills: number; outcomes: object; failure }> {
  return new Promise((resolve, reject) => {
    execFile(process.execPath, [join(packageRoot(), "test/simulation/soak.js"), ...args], (error, stdout, stderr) =>
      stdout === "" ? reject(new Error(stderr, { cause: error })) : resolve(JSON.parse(stdout)),
    );
  });
}
