// One write to a store, in a process of its own: <state as JSON> <key> <body size> [version to swap from].
// With STALL set, it halts at the last instant of a swap, when it holds the lock and has compared the version.
import fs from "node:fs";
import { syncBuiltinESMExports } from "node:module";
import { open } from "./open.js";

if (process.env.STALL) {
  const { rename } = fs.promises;
  fs.promises.rename = (from, to) => {
    fs.writeSync(1, "stalled\n");
    fs.readSync(0, Buffer.alloc(1));
    return rename(from, to);
  };
  syncBuiltinESMExports();
}

const [state, key, size, version] = process.argv.slice(2);
const body = "x".repeat(Number(size));
const { store } = await open(JSON.parse(state));
const written = version ? store.swap(key, version, body) : store.create(key, body);
console.log(JSON.stringify(await written.catch((error) => error.report())));
