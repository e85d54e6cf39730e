// `npm run bench -- [measure…] [--rounds N]`: sets everything up, and runs the measures. docs/performance.md has the method.
import { findEngine, installDependencies, runOrExit } from "../scripts/set-up.js";
import { installTool } from "../scripts/tools.js";
import "../test/support/offline.js";

installDependencies();
runOrExit("npm", ["run", "--silent", "bundle"]);
if (!findEngine()) {
  console.error("Install Pulumi (https://www.pulumi.com/docs/install/), and run this again.");
  process.exit(1);
}
for (const tool of ["minio", "moto"]) installTool(tool);

// Node 20 reads these certificates at every start, which would slow the baseline and so flatter every ratio.
delete process.env.NODE_EXTRA_CA_CERTS;

const { createJiti } = await import("jiti");
await createJiti(import.meta.url).import("./main.ts");
