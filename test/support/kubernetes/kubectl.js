// As much of kubectl as examples/kubernetes uses.
import { parseArgs } from "node:util";
import { ask } from "./client.js";

const text = { type: "string" };
const options = { namespace: text, output: text, selector: text, tail: text, "ignore-not-found": { type: "boolean" } };
const { values, positionals } = parseArgs({ options, allowPositionals: true });
const [verb, what, name] = positionals;
const kinds = what.split(",").map((kind) => kind.replace(/s$/, ""));

if (verb === "logs") {
  console.log(`the last lines of ${what}`);
} else if (verb === "delete") {
  for (const kind of kinds) await ask("remove", { kind, name });
} else if (name) {
  const object = await ask("get", { kind: kinds[0], name });
  if (object) console.log(JSON.stringify(object));
} else {
  const labels = Object.fromEntries(values.selector.split(",").map((pair) => pair.split("=")));
  console.log(JSON.stringify({ items: await ask("list", { kinds, labels }) }));
}
