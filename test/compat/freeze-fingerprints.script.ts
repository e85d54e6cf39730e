// Runs inside the second release: see freeze.js.
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { fingerprints } from "./fingerprints.js";

const fixtures = process.argv[2];
const lines = Object.entries(await fingerprints(fixtures)).map(([name, one]) => `"${name}": ${JSON.stringify(one)}`);
writeFileSync(join(fixtures, "released/fingerprints.json"), `{\n${lines.join(",\n")}\n}\n`);
