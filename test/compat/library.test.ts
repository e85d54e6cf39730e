// Today's library against what earlier releases did: test/fixtures/released. Additions are free.
import { spawnSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { packageRoot } from "../../src/system/paths.js";
import { commandFacts, ENVIRONMENTS, platformFacts } from "./facts.js";
import { fingerprints } from "./fingerprints.js";

const FIXTURES = join(packageRoot(), "test/fixtures");
const released = (name: string) => join(FIXTURES, "released", name);
const facts = JSON.parse(readFileSync(released("facts.json"), "utf8"));

test("the built library exports every released value, and each outcome has its exit code", () => {
  const script = `import * as library from "./dist/index.js";
    const exports = Object.fromEntries(Object.entries(library).map(([name, value]) => [name, typeof value]));
    console.log(JSON.stringify({ exports, exitCodes: library.EXIT_CODES }));`;

  const { stdout } = spawnSync(process.execPath, ["--input-type=module", "--eval", script], { cwd: packageRoot() });

  expect(JSON.parse(String(stdout))).toMatchObject({ exports: facts.exports, exitCodes: facts.exitCodes });
});

test.each(ENVIRONMENTS)("a released config gives the same identity, inputs, address and tags: %s", async (name) => {
  expect(await platformFacts(FIXTURES, name)).toEqual(facts.platforms[name]);
});

test("the second release's services, fleets and boot scripts keep their fingerprints on both clouds", async () => {
  expect(await fingerprints(FIXTURES)).toEqual(JSON.parse(readFileSync(released("fingerprints.json"), "utf8")));
});

test("every command has its released outcome and steps, and the keys of its result, events and hooks", async () => {
  const today = await commandFacts();

  const lost = facts.commands.map(({ command, steps, keys }, index) => ({
    command,
    outcome: today[index].outcome,
    steps: steps.filter((step) => !today[index].steps.includes(step)),
    keys: keys.filter((key) => !today[index].keys.includes(key)),
  }));

  expect(lost).toEqual(facts.commands.map(({ command, outcome }) => ({ command, outcome, steps: [], keys: [] })));
});
