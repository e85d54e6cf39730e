// Runs before every suite. One that belongs to `npm run test:fast` gets a `pulumi` on its PATH that fails it.
import { existsSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { delimiter, join } from "node:path";
import { runInThisContext } from "node:vm";
import { ENGINE_SUITES, isAmong } from "./suites.js";

const ADVICE = "Name it *.engine.test.ts, or put it in a folder that test/support/suites.js lists.";

if (!isAmong(ENGINE_SUITES, expect.getState().testPath)) {
  // A child process with no environment of its own gets the real one, and not the test's copy.
  const real = runInThisContext("process.env");
  const { PATH } = real;
  const folder = mkdtempSync(join(tmpdir(), "cutover-no-engine-"));
  const calls = join(folder, "calls");
  const script = `#!/bin/sh\necho "pulumi $*" >> "${calls}"\necho "This suite may not start Pulumi." >&2\nexit 1\n`;
  writeFileSync(join(folder, "pulumi"), script, { mode: 0o755 });
  process.env.PATH = [folder, PATH].join(delimiter);

  beforeAll(() => void (real.PATH = [folder, PATH].join(delimiter)));
  afterAll(() => {
    const called = existsSync(calls) && readFileSync(calls, "utf8");
    real.PATH = PATH;
    rmSync(folder, { recursive: true });
    if (called) throw new Error(`This suite started the engine. ${ADVICE}\n${called}`);
  });
}
