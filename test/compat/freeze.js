// node test/compat/freeze.js [stores] [facts] [types]
// Makes the fixtures of test/compat again, by running each `freeze-<name>.script.ts` inside a build of the first release.
import { execFileSync } from "node:child_process";
import { cpSync, mkdtempSync, readdirSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { buildSync } from "esbuild";
import { buildReleased } from "./released.js";

const here = fileURLToPath(new URL(".", import.meta.url));
const all = readdirSync(here).flatMap((file) => /^freeze-(.+)\.script\.ts$/.exec(file)?.[1] ?? []);
const names = process.argv.length > 2 ? process.argv.slice(2) : all;

const released = mkdtempSync(join(tmpdir(), "cutover-released-"));
try {
  buildReleased(released);
  // From there, this folder's imports reach that release's code, simulation and stand-ins.
  cpSync(here, join(released, "test/compat"), { recursive: true });
  for (const name of names) {
    const outfile = join(released, `test/compat/${name}.mjs`);
    const entryPoints = [join(released, `test/compat/freeze-${name}.script.ts`)];
    buildSync({ entryPoints, outfile, bundle: true, format: "esm", platform: "node", packages: "external" });
    execFileSync(process.execPath, [outfile, join(here, "../fixtures")], { cwd: released, stdio: "inherit" });
  }
} finally {
  rmSync(released, { recursive: true, force: true });
}
