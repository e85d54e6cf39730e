// A process that owns an engine, for tests to kill. Arguments: the settings and a program call, as JSON.
import { createEngine } from "../../src/engine/engine.js";

const { backendUrl, ...settings } = JSON.parse(process.argv[2]);
const engine = createEngine({
  ...settings,
  backend: { url: () => backendUrl, files: null },
  keyring: { passphrase: async () => "the right passphrase" },
  onOutput: (line) => console.error(line),
});
await engine.claim(1);
await engine.up("web", JSON.parse(process.argv[3]), { timeoutMs: 200_000, signal: new AbortController().signal });
