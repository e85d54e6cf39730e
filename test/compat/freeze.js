// node test/compat/freeze.js [name...]
// Makes the fixtures of test/compat again, by running a `freeze-*.script.ts` inside a build of the release that they are from.
import { execFileSync } from "node:child_process";
import { cpSync, existsSync, mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import { buildSync } from "esbuild";
import { buildReleased, FIRST_RELEASE, SECOND_RELEASE } from "./released.js";

const FIXTURES = {
  "format-1": { commit: FIRST_RELEASE, script: "stores", args: ["1"] },
  "format-2": { commit: SECOND_RELEASE, script: "stores", args: ["2"] },
  shop: { commit: SECOND_RELEASE, script: "shop" },
  facts: { commit: FIRST_RELEASE, script: "facts" },
  fingerprints: { commit: SECOND_RELEASE, script: "fingerprints" },
};

/** The scripts import these by today's paths. Each gets a file there that leads to where the release had it. */
const MOVED = { "src/rollout/machines/inputs.ts": "../inputs.js" };

const here = fileURLToPath(new URL(".", import.meta.url));
const names = process.argv.length > 2 ? process.argv.slice(2) : Object.keys(FIXTURES);
const unknown = names.find((name) => !Object.hasOwn(FIXTURES, name));
if (unknown) throw new Error(`There is no fixture "${unknown}". There are: ${Object.keys(FIXTURES).join(", ")}.`);

const scratch = mkdtempSync(join(tmpdir(), "cutover-released-"));
try {
  for (const name of names) {
    const { commit, script, args = [] } = FIXTURES[name];
    const released = join(scratch, commit);
    if (!existsSync(released)) buildReleased(released, commit);
    // From there, this folder's imports reach that release's code, simulation and stand-ins.
    cpSync(here, join(released, "test/compat"), { recursive: true });
    for (const [path, then] of Object.entries(MOVED)) {
      mkdirSync(dirname(join(released, path)), { recursive: true });
      writeFileSync(join(released, path), `export * from "${then}";`);
    }
    const outfile = join(released, `test/compat/${name}.mjs`);
    const entryPoints = [join(released, `test/compat/freeze-${script}.script.ts`)];
    // The first release's simulation lacks what the second one's scenarios import.
    const external = commit === FIRST_RELEASE ? ["./scenarios-2.js"] : [];
    buildSync({ entryPoints, outfile, external, bundle: true, format: "esm", platform: "node", packages: "external" });
    execFileSync(process.execPath, [outfile, join(here, "../fixtures"), ...args], { cwd: released, stdio: "inherit" });
  }
} finally {
  rmSync(scratch, { recursive: true, force: true });
}
