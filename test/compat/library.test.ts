// Today's library against what the first release declared and did: test/fixtures/released. Additions are free.
import { spawnSync } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { packageRoot } from "../../src/system/paths.js";
import { buildScript, scratchFolder } from "../support/scratch.js";
import { commandFacts, ENVIRONMENTS, platformFacts } from "./facts.js";
import { fingerprints } from "./fingerprints.js";

const FIXTURES = join(packageRoot(), "test/fixtures");
const released = (name: string) => join(FIXTURES, "released", name);
const facts = JSON.parse(readFileSync(released("facts.json"), "utf8"));

/** The types whose values users make. Today's must accept all that the released ones did. */
const WRITTEN = /(Options|Function)$|^(Config|Duration|Input|StackProgram|Custom(Address|Machine))$/;
/** Users both make and read these. They only read the rest, so today's must offer all that the released ones did. */
const BOTH = /^(Address|Machine|MachineStatus|TaggedMachine|Outputs)$/;

function assertionsOn(name: string): string[] {
  // It returns what it is given, so its result is as wide as today's configs.
  if (name === "defineConfig") return ["((config: Then.Config) => Now.defineConfig(config));"];
  if (name in facts.exports) return [`export const ${name}: typeof Then.${name} = Now.${name};`];
  const [then, now] = ["Then", "Now"].map((side) => `${side}.${name}${name === "Input" ? "<string>" : ""}`);
  return [
    ...(WRITTEN.test(name) || BOTH.test(name) ? [`((value: ${then}): ${now} => value);`] : []),
    ...(WRITTEN.test(name) ? [] : [`((value: ${now}): ${then} => value);`]),
    // A type that has lost an optional key still fits.
    `((key: keyof ${then}): keyof ${now} => key);`,
  ];
}

test("every released type still fits, and a program, a config and a platform of that time compile", () => {
  const names = /^export \{ (.*) \};$/m.exec(readFileSync(released("library.ts"), "utf8"))[1].split(", ");
  const assertions = join(scratchFolder(), "assertions.mts");
  const lines = [
    `import type * as Then from ${JSON.stringify(released("library.js"))};`,
    `import type { Platform } from ${JSON.stringify(join(packageRoot(), "src/contracts/platform.js"))};`,
    'import * as Now from "cutover";',
    "((platform: Then.Platform): Platform => platform);",
    ...names.flatMap(assertionsOn),
  ];
  writeFileSync(assertions, lines.join("\n"));
  const sources = ["project", "running"].flatMap((name) => [`${name}/program.ts`, `${name}/orchestrator.config.ts`]);
  const files = [assertions, ...["library.ts", ...sources].map(released)];

  const script = buildScript("test/compat/type-errors.script.ts");
  const check = spawnSync(process.execPath, [script, ...files], { cwd: packageRoot(), encoding: "utf8" });

  const errors = check.stdout.replace(/\S*assertions\.mts\((\d+),\d+\)/g, (_, line) => lines[line - 1]);
  expect([errors, check.stderr, check.status]).toEqual(["", "", 0]);
});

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
