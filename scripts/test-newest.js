// `npm run test:newest`: some of the tests on Node 24 with the newest @pulumi/pulumi, in a scratch copy.
import { cpSync, mkdtempSync, rmSync, symlinkSync } from "node:fs";
import { tmpdir } from "node:os";
import { delimiter, join, relative } from "node:path";
import { findEngine, root, runOrExit } from "./set-up.js";
import { installCommand, installTool } from "./tools.js";

const NOT_COPIED = ["node_modules", "dist", ".tools", ".git", ".cutover"];

/** What a newer Node or SDK could break. The tutorial's test installs the package on both, and deploys with it. */
const SUITES = [
  // The SDK's internals on which the worker relies: inline programs, previews, secrets, imports and pending work.
  "test/engine/(operations|programs)",
  "test/e2e/stacks-shared",
  // The providers' SDKs, and the plugins' start.
  "test/clouds/starter",
  "test/platforms/local-plugin",
  // Node's own: loading a config, HTTP and TLS, child processes and signals.
  "test/(checks|config|hooks)/",
  "test/cli/process",
  "test/e2e/(config|library)",
];

const node = installTool("node24");
if (!node) {
  console.error(`Node 24 could not be installed with: ${installCommand("node24").join(" ")}`);
  process.exit(1);
}
findEngine();
process.env.PATH = [node, process.env.PATH].join(delimiter);
process.env.TEST_QUICK_START = "false";

const copy = mkdtempSync(join(tmpdir(), "cutover-newest-"));
process.on("exit", () => rmSync(copy, { recursive: true, force: true }));
cpSync(root, copy, { recursive: true, filter: (path) => !NOT_COPIED.includes(relative(root, path)) });
symlinkSync(join(root, ".tools"), join(copy, ".tools"));

const quietly = ["--ignore-scripts", "--no-audit", "--no-fund", "--loglevel=error"];
runOrExit("npm", ["install", "--save-dev", "--include=dev", "@pulumi/pulumi@latest", ...quietly], copy);
runOrExit(
  "node",
  ["--print", "`Node ${process.version}, @pulumi/pulumi ${require('@pulumi/pulumi/package.json').version}`"],
  copy,
);
const chosen = process.argv.slice(2);
runOrExit("npm", ["test", "--", ...(chosen.length > 0 ? chosen : SUITES)], copy);
