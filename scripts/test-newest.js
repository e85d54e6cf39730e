// `npm run test:newest`: end-to-end tests on Node 24 with the newest @pulumi/pulumi, in a scratch copy.
import { cpSync, mkdtempSync, rmSync, symlinkSync } from "node:fs";
import { tmpdir } from "node:os";
import { delimiter, join, relative } from "node:path";
import { findEngine, root, runOrExit } from "./set-up.js";
import { installCommand, installTool } from "./tools.js";

const NOT_COPIED = ["node_modules", "dist", ".tools", ".git", ".cutover"];

/** Pulumi 3.125 takes 10 s longer to start a plugin on Node 24, so the two suites with the most stacks are left out. */
const STANDARD_ARGUMENTS = ["test/e2e", "--testTimeout=900000", "--testPathIgnorePatterns=stacks-(order|shared)"];

const node = installTool("node24");
if (!node) {
  console.error(`Node 24 could not be installed with: ${installCommand("node24").join(" ")}`);
  process.exit(1);
}
findEngine();
process.env.PATH = [node, process.env.PATH].join(delimiter);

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
runOrExit("npm", ["test", "--", ...(process.argv.length > 2 ? process.argv.slice(2) : STANDARD_ARGUMENTS)], copy);
