// `npm run test:tutorial`: docs/tutorial.md on real guests. `--all` runs every pairing of a source and a Node.
import { execFile, execFileSync } from "node:child_process";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { delimiter, dirname, join } from "node:path";
import { promisify } from "node:util";
import { root } from "../../scripts/set-up.js";
import { installTool } from "../../scripts/tools.js";
import { prepareBed, runOnBed } from "../real/bed/enter.js";

await prepareBed();
installTool("minio");
const nodes = [dirname(process.execPath), installTool("node24")];

const folder = mkdtempSync(join(tmpdir(), "cutover-tutorial-"));
process.on("exit", () => rmSync(folder, { recursive: true, force: true }));
const npm = (...args) => execFileSync("npm", [...args, "--loglevel=error"], { cwd: root, encoding: "utf8" }).trim();
const tarball = join(folder, npm("pack", "--foreground-scripts=false", "--pack-destination", folder));
// The bed has no registry, so the tutorial's installs are served from npm's cache. Each Node picks versions of its own.
await Promise.all(
  nodes.map((node, index) =>
    promisify(execFile)("npm", ["install", "--prefix", join(folder, String(index)), "--no-audit", tarball], {
      env: { ...process.env, PATH: [node, process.env.PATH].join(delimiter) },
    }),
  ),
);

await import("../support/offline.js");
const args = process.argv.slice(2);
const config = ["--config", "test/real/jest.config.js", "--testMatch", "**/test/tutorial/*.tutorial.ts"];
process.exitCode = await runOnBed(
  ["npm", "run", "--silent", "jest", "--", ...config, ...args.filter((arg) => arg !== "--all")],
  {
    ...process.env,
    TEST_QUICK_START: "false",
    TUTORIAL_ALL: String(args.includes("--all")),
    TUTORIAL_TARBALL: tarball,
    npm_config_cache: npm("config", "get", "cache"),
    npm_config_userconfig: npm("config", "get", "userconfig"),
    npm_config_offline: "true",
    // A lock file without URLs would have `npm ci` ask for lists that are not in the cache.
    npm_config_omit_lockfile_registry_resolved: "false",
  },
);
