// `npm test`: sets everything up, and runs Jest with the arguments given. `--no-types` leaves out the type check, and
// `--integration` picks the whole stories, which are left out when there are no arguments.
import { existsSync } from "node:fs";
import { join } from "node:path";
import { INTEGRATION_SUITES, PLANTED_SUITE } from "../test/support/suites.js";
import { findEngine, installDependencies, root, runOrExit } from "./set-up.js";

const NO_TYPES = "--no-types";
const args = process.argv.slice(2);

installDependencies();
runOrExit("npm", ["run", "--silent", args.includes(NO_TYPES) ? "bundle" : "build"]);

// Left to itself, cutover would download the engine again into each test's own home folder.
const engine = join(root, ".tools/pulumi");
if (!findEngine() && !existsSync(join(engine, "bin/pulumi"))) {
  console.error("Installing Pulumi with its own installer");
  const { PulumiCommand } = await import("@pulumi/pulumi/automation/index.js");
  await PulumiCommand.install({ root: engine }).catch((error) => {
    console.error(`${error.message}\nInstall Pulumi (https://www.pulumi.com/docs/install/), and run this again.`);
    process.exit(1);
  });
}

const forJest =
  args.length === 0
    ? ["--testPathIgnorePatterns", ...INTEGRATION_SUITES, PLANTED_SUITE]
    : args.filter((arg) => arg !== NO_TYPES).flatMap((arg) => (arg === "--integration" ? INTEGRATION_SUITES : arg));
runOrExit("npm", ["run", "--silent", "jest", "--", ...forJest]);
