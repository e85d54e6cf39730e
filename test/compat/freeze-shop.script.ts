// Runs inside the second release: see freeze.js. Its real CLI and engine write test/fixtures/format-2/shop.
import { cpSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { createProject, filesUnder } from "../support/project.js";
import { until } from "../support/until.js";
import { SHOP_PASSPHRASE, SHOP_PORT, shopConfig } from "./shop.js";

/** The journal records who ran each command, and where. */
const ANONYMOUS = 'require("node:os").hostname = () => "runner"; require("node:module").syncBuiltinESMExports();';

const project = await createProject({
  port: SHOP_PORT,
  files: { "anonymous.cjs": ANONYMOUS },
  env: { PULUMI_CONFIG_PASSPHRASE: SHOP_PASSPHRASE, GITHUB_ACTOR: "pipeline", GITHUB_TRIGGERING_ACTOR: undefined },
});
project.env.NODE_OPTIONS = `--require ${JSON.stringify(project.path("anonymous.cjs"))}`;
const shop = join(process.argv[2], "format-2/shop");
try {
  for (const version of ["v1", "v2"]) {
    project.configure({ config: shopConfig(version) });
    await project.expectOutcome("deployed", ["deploy", version]);
  }
  project.configure({ config: shopConfig("v3", { watch: "10m" }) });
  const deploy = project.start(["deploy", "v3"]);
  const isWatching = async () => (await project.run(["status"])).result.running?.phase.includes("watching");
  await until("v3 is watched", isWatching);
  process.kill(deploy.pid, "SIGINT");
  await deploy.finished;

  rmSync(shop, { recursive: true, force: true });
  const isNeeded = (file: string) => !/\/\.pulumi\/(history|backups|locks)|\.(bak|attrs)$/.test(file);
  cpSync(project.path(".cutover/shop"), shop, { recursive: true, filter: isNeeded });
} finally {
  await project.cleanUp();
}

// Pulumi notes the file and the line that declared each resource.
const withoutPositions = (key: string, value: unknown) =>
  ["sourcePosition", "stackTrace"].includes(key) ? undefined : value;
for (const file of filesUnder(join(shop, "production/pulumi/.pulumi/stacks")))
  writeFileSync(file, JSON.stringify(JSON.parse(readFileSync(file, "utf8")), withoutPositions));
