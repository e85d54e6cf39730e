// Applies each file in migrations/ once. A migration and its record are saved in one step, so a kill repeats nothing.
import { readdirSync, readFileSync, renameSync, writeFileSync } from "node:fs";

const { path } = JSON.parse(process.env.CUTOVER_OUTPUTS).database;
const database = JSON.parse(readFileSync(path, "utf8"));

for (const name of readdirSync("migrations").sort()) {
  if (database.applied.includes(name)) continue;
  const { up } = await import(`./migrations/${name}`);
  up(database);
  database.applied.push(name);
  writeFileSync(`${path}.new`, JSON.stringify(database));
  renameSync(`${path}.new`, path);
  console.log(`Applied ${name}`);
}
