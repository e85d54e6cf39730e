// A provider of things: files in the folder "things" beside the config. A file named "<operation>-<id>.hang" or ".fail"
// beside the config makes that operation wait until the file is gone, or fail with the file's text.
import { existsSync, mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { reveal, serve } from "./serve.js";

const pathOf = (id) => `things/${id}`;

async function meetFaults(operation, id) {
  const fault = `${operation}-${id}`;
  if (existsSync(`${fault}.fail`)) throw new Error(readFileSync(`${fault}.fail`, "utf8"));
  if (existsSync(`${fault}.hang`)) writeFileSync(`${fault}.pid`, String(process.pid));
  for (let waited = 0; existsSync(`${fault}.hang`) && waited < 240_000; waited += 20) await sleep(20);
}

function write(id, inputs) {
  mkdirSync("things", { recursive: true });
  writeFileSync(pathOf(id), JSON.stringify(reveal(inputs).value ?? null));
}

function mustExist(id) {
  if (!existsSync(pathOf(id))) throw new Error(`thing ${id} not found`);
}

await serve({
  async diff(_id, _urn, olds, news) {
    const differs = (key) => JSON.stringify(reveal(olds[key])) !== JSON.stringify(reveal(news[key]));
    return { changes: differs("value") || differs("key"), replaces: differs("key") ? ["key"] : [] };
  },
  async create(_urn, inputs) {
    const { key } = reveal(inputs);
    await meetFaults("create", key);
    write(key, inputs);
    return { id: key, outs: inputs };
  },
  async read(id, _urn, props) {
    if (!existsSync(pathOf(id))) return { id: "", props: {} };
    const value = JSON.parse(readFileSync(pathOf(id), "utf8"));
    const isImport = props.key === undefined;
    if (isImport) return { id, props: { key: id, value }, inputs: { key: id, value } };
    const isSame = JSON.stringify(value) === JSON.stringify(reveal(props).value ?? null);
    return { id, props: isSame ? props : { ...props, value } };
  },
  async update(id, _urn, _olds, news) {
    mustExist(id);
    write(id, news);
    await meetFaults("update", id);
    return { outs: news };
  },
  async delete(id) {
    await meetFaults("delete", id);
    mustExist(id);
    rmSync(pathOf(id));
  },
});
