// For how long a machine says that keep-alive has been off. A switch waits for old clients only until that is 8 seconds.
import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { packageRoot } from "../../src/system/paths.js";

const PROGRAM = `
import json, sys, tempfile, time, proxy
*notices, asked_at = json.loads(sys.argv[1])
with tempfile.TemporaryDirectory() as proxy.CLOSING:
    for at in notices:
        time.time = lambda: at
        proxy.keep_alive_off_for(20000)
    time.time = lambda: asked_at
    print(proxy.keep_alive_off_ms())
`;

// A notice at second 100 lasts until the end of second 121.
test.each([
  ["one notice", [100, 110], 9000],
  ["a notice that was renewed in time", [100, 121.5, 125], 24_000],
  ["a notice that has just run out", [100, 122.5], 0],
  ["a notice that was renewed just too late", [100, 122.5, 125], 2000],
])("only the time without a break counts, after %s", (_, times, ms) => {
  const cwd = join(packageRoot(), "src/remote/scripts/python");

  expect(Number(execFileSync("python3", ["-Bc", PROGRAM, JSON.stringify(times)], { cwd, encoding: "utf8" }))).toBe(ms);
});
