// The entry of dist/cli.cjs, which holds the whole command line.
import { run } from "./run.js";

void run(process.argv.slice(2), async (options) => (await import("../environment/open.js")).openEnvironment(options));
