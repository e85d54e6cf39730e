// node test/compat/freeze.js [stores] [facts] [types] [fingerprints]
// Makes the fixtures of test/compat again, by running each `freeze-<name>.script.ts` inside a build of a release.
import { execFileSync } from "node:child_process";
import { cpSync, existsSync, mkdtempSync, readdirSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { buildSync } from "esbuild";
import { buildReleased, FIRST_RELEASE, SECOND_RELEASE } from "./released.js";

const here = fileURLToPath(new URL(".", import.meta.url));
const all = readdirSync(here).flatMap((file) => /^freeze-(.+)\.script\.ts$/.exec(file)?.[1] ?? []);
const names = process.argv.length > 2 ? process.argv.slice(2) : all;

const scratch = mkdtempSync(join(tmpdir(), "cutover-released-"));
try {
  for (const name of names) {
    const commit = name === "fingerprints" ? SECOND_RELEASE : FIRST_RELEASE;
    const released = join(scratch, commit);
    if (!existsSync(released)) buildReleased(released, commit);
    // From there, this folder's imports reach that release's code, simulation and stand-ins.
    cpSync(here, join(released, "test/compat"), { recursive: true });
    const outfile = join(released, `test/compat/${name}.mjs`);
    const entryPoints = [join(released, `test/compat/freeze-${name}.script.ts`)];
    buildSync({ entryPoints, outfile, bundle: true, format: "esm", platform: "node", packages: "external" });
    execFileSync(process.execPath, [outfile, join(here, "../fixtures")], { cwd: released, stdio: "inherit" });
  }
} finally {
  rmSync(scratch, { recursive: true, force: true });
}
