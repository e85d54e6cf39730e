// A reporter for Jest. It adds each suite's time to the file that SUITE_TIMES names, which `.ci/run` prints at its end.
import { appendFileSync } from "node:fs";
import { relative } from "node:path";

export default class SuiteTimes {
  onTestFileResult({ path, context }, { perfStats }) {
    const file = process.env.SUITE_TIMES;
    const seconds = ((perfStats.end - perfStats.start) / 1000).toFixed(1);
    if (file) appendFileSync(file, `${seconds.padStart(7)}  ${relative(context.config.rootDir, path)}\n`);
  }
}
