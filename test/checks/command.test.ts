import { readFileSync } from "node:fs";
import { join } from "node:path";
import { prober } from "../../src/checks/prober.js";
import { checksSchema, placed } from "../../src/config/checks.js";
import { identifyProcess } from "../../src/system/processes.js";
import { secret } from "../../src/system/secrets.js";
import { createHost } from "../support/local-host.js";

const target = {
  protocol: "http",
  ip: "127.0.0.1",
  port: 81,
  url: "http://127.0.0.1:81",
  version: "2",
  via: "machine",
};

async function run(script: string, more = {}) {
  const { directory } = await createHost();
  const parsed = checksSchema.parse([{ command: ["sh", "-c", script], timeout: "60s", ...more }]);
  const checks = placed(parsed, { directory, app: "shop", environment: "test" });
  const [result] = (await prober.round(target, checks, new AbortController().signal)).results;
  return { ...result, written: () => readFileSync(join(directory, "out"), "utf8").trim() };
}

test("a command runs in the config's folder, with the target in its variables", async () => {
  const { passed, written } = await run(
    'echo "$CUTOVER_URL $CUTOVER_IP $CUTOVER_PORT $CUTOVER_PROTOCOL [$CUTOVER_HOST] $CUTOVER_VERSION $CUTOVER_VIA $CUTOVER_ENV" > out',
  );

  expect([passed, written()]).toEqual([true, "http://127.0.0.1:81 127.0.0.1 81 http [] 2 machine test"]);
});

test("its failure has the exit code and its last line, masked", async () => {
  secret("planted-4c1d9e");
  const { passed, reason } = await run("echo first; printf 'no access with planted-%s\\n\\n' 4c1d9e; exit 3");

  expect([passed, reason]).toEqual([false, "exited with code 3: no access with [secret]"]);
});

test("one that hangs fails at its timeout, and what one leaves running is ended", async () => {
  expect(await run("sleep 600", { timeout: "100ms" })).toMatchObject({
    reason: expect.stringMatching(/timed out after 100ms/),
    timedOut: true,
  });

  const { passed, written } = await run("sleep 600 & echo $! > out");
  expect([passed, identifyProcess(Number(written()))]).toEqual([true, null]);
});

test.each([
  ["./smoke.sh", /must be a list/],
  [["curl", secret("planted-77aa01")], /holds a secret/],
])("the command %j is refused", (command, message) => {
  expect(checksSchema.safeParse([{ command }]).error.issues[0].message).toMatch(message);
});
