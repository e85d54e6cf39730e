// What a release of cutover takes a machine's fingerprint of. If that changes, an upgrade replaces production. The second
// release's answers are in test/fixtures/released/fingerprints.json.
import { join } from "node:path";
import { listEnvironments, loadConfig } from "../../src/config/load.js";
import { realWorld } from "../../src/environment/real-world.js";
import { planMachine } from "../../src/rollout/machines/inputs.js";
import { initialState } from "../../src/rollout/model/ledger.js";
import { openStore } from "../../src/state/stores/open.js";

async function fingerprintOf(file: string, environment: string) {
  const config = await loadConfig({ config: file, environment });
  const real = await realWorld(config, await openStore(config), () => {}, true);
  // The text in place of its digest, so that a failure shows what has changed. Keys for SSH are no part of it.
  const world = { ...real, keyring: { digest: async (text) => text }, remote: { userData: async () => "" } };
  const reader = { world, state: initialState("0a1b2c3d"), signal: new AbortController().signal, outputs: new Map() };
  const { builtFrom } = await planMachine(reader, { id: "r1-aaaaaa", version: "1.4.2", stacks: [], machines: [] });
  return { identity: real.identity, inputs: JSON.parse(builtFrom.fingerprint) };
}

export async function fingerprints(fixtures: string) {
  const config = join(fixtures, "released/services.config.ts");
  const all = {};
  for (const name of await listEnvironments({ config })) all[name] = await fingerprintOf(config, name);
  return all;
}
