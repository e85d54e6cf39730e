// Runs inside the first release: see freeze.js.
import { writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { pathToFileURL } from "node:url";
import { commandFacts, ENVIRONMENTS, platformFacts } from "./facts.js";

const fixtures = process.argv[2];
const library = await import(pathToFileURL(resolve("dist/index.js")).href);
const platforms = {};
for (const name of ENVIRONMENTS) platforms[name] = await platformFacts(fixtures, name);
const facts = {
  exports: Object.fromEntries(Object.entries(library).map(([name, value]) => [name, typeof value])),
  exitCodes: library.EXIT_CODES,
  platforms,
  commands: await commandFacts(),
};

// One line for each platform and each command.
const lines = (part) =>
  Array.isArray(part)
    ? `[\n${part.map((one) => JSON.stringify(one)).join(",\n")}\n]`
    : `{\n${Object.entries(part)
        .map(([key, one]) => `"${key}": ${part === facts ? lines(one) : JSON.stringify(one)}`)
        .join(",\n")}\n}`;
writeFileSync(join(fixtures, "released/facts.json"), `${lines(facts)}\n`);
