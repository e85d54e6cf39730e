// The first release's command lines, on today's CLI with a stand-in library. Rows may be added, and none may change.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { packageRoot } from "../../src/system/paths.js";
import { useCli } from "../cli/harness.js";
import { IS_FULL_MATRIX } from "../support/matrix.js";

const { run } = useCli();
const { exitCodes } = JSON.parse(readFileSync(join(packageRoot(), "test/fixtures/released/facts.json"), "utf8"));

const KEYS = "outcome app environment url live staged standby serving leftovers warnings error".split(" ");
const LOCK_KEYS = ["lock", "interrupted", "running"];
const GLOBAL = "--config shop.ts --env staging --lock-wait 10m --verbose --json";
const DEPLOY = "--replace --keep-failed --irreversible --allow-delete";
const DEPLOYING = { replace: true, keepFailed: true, irreversible: true, allowDelete: true };

/** A command line, the arguments and options that the library must get, and the result's own keys. */
const CALLS: [string, unknown[], object, string[]][] = [
  [`plan v1 --promote ${DEPLOY}`, ["v1"], { promote: true, ...DEPLOYING }, ["plan"]],
  [`deploy v1 --no-promote ${DEPLOY}`, ["v1"], { promote: false, ...DEPLOYING }, []],
  ["promote v1", ["v1"], {}, []],
  ["abort", [], {}, []],
  ["rollback v1 --dry-run", ["v1"], { dryRun: true }, ["rollback"]],
  [
    "canary --rollback --via-dns --metrics-file shop.prom",
    [],
    { rollback: true, viaDns: true, metricsFile: "shop.prom" },
    ["checks", "drifted", "interrupted"],
  ],
  ["status", [], {}, LOCK_KEYS],
  ["history --limit 5", [], { limit: 5 }, ["runs"]],
  ["resume", [], {}, []],
  ["adopt", [], {}, []],
  ["pulumi live -- stack output", ["live", ["stack", "output"]], {}, ["exitCode", "stdout"]],
  ["prune --dry-run", [], { dryRun: true }, ["pruned"]],
  ["lock acquire --message sale", ["acquire"], { message: "sale" }, LOCK_KEYS],
  ["destroy --yes", [], { yes: true }, ["owned"]],
];

const REPEATS: typeof CALLS = [
  ["plan v1 --no-promote", ["v1"], { promote: false }, ["plan"]],
  ["deploy v1 --promote", ["v1"], { promote: true }, []],
  ["promote", [null], {}, []],
  ["rollback", [null], {}, ["rollback"]],
  ["lock status", ["status"], {}, LOCK_KEYS],
  ["lock release", ["release"], {}, LOCK_KEYS],
];

/** Its method fails with what it was given, so the CLI has to supply the result's keys. */
const echoing = (method: string) => `return { ${method}(...args) {
  throw invalid("echo", JSON.stringify({ options, args }, (key, value) => (key === "signal" ? undefined : value)));
} }`;

test.each([...CALLS, ...(IS_FULL_MATRIX ? REPEATS : [])])(
  "`cutover %s` reaches the library whole, and a failure prints every key",
  async (line, args, options, keys) => {
    const [command, ...rest] = line.split(" ");

    const { code, stdout } = await run([command, ...GLOBAL.split(" "), ...rest], echoing(command));

    const result = JSON.parse(stdout);
    expect([code, Object.keys(result)]).toEqual([2, expect.arrayContaining([...KEYS, ...keys])]);
    expect(JSON.parse(result.error.message)).toEqual({
      options: expect.objectContaining({ config: "shop.ts", environment: "staging" }),
      args: [...args, { lockWait: "10m", ...options }],
    });
  },
);

test("the short flags work, and the global ones also before the command", async () => {
  const { stdout } = await run("-c shop.ts -e staging --json lock acquire -m sale".split(" "), echoing("lock"));

  expect(JSON.parse(JSON.parse(stdout).error.message)).toMatchObject({
    options: { config: "shop.ts", environment: "staging" },
    args: ["acquire", { message: "sale" }],
  });
});

test("init has its flags, their choices and its keys", async () => {
  const [help, refusal] = await Promise.all([run(["init", "-h"]), run(["init", "--json", "--platform", "none"])]);

  for (const word of ["--platform <", '"local"', '"digitalocean"', '"ec2"', "--ci <", '"github"', "-h, --help"])
    expect(help.stdout).toContain(word);
  expect(Object.keys(JSON.parse(refusal.stdout))).toEqual(expect.arrayContaining([...KEYS, "files", "next"]));
});

// The library's test has the whole table. `npm test` shows with two outcomes that the CLI goes by it.
test.each(IS_FULL_MATRIX ? Object.keys(exitCodes) : ["staged", "attention"])(
  "the outcome %s exits with its released code",
  async (outcome) => {
    const { code } = await run(["deploy", "v1", "--json"], `return { deploy: async () => result("${outcome}") }`);

    expect(code).toBe(exitCodes[outcome]);
  },
);
