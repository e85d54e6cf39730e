// Format 2 said only in a release's note that it stays for an adopted machine.
import { createHash } from "node:crypto";
import { Simulation } from "../simulation/world/simulation.js";

/** 9de910f wrote the same note, and no `keptFor`. */
function asFormat2(sim: Simulation) {
  for (const [key, stored] of sim.objects) {
    if (!/\d{9}\.json$/.test(key)) continue;
    const { record } = JSON.parse(stored.body, (name, value) => (name === "keptFor" ? undefined : value));
    const sha256 = createHash("sha256").update(JSON.stringify(record)).digest("hex");
    sim.objects.set(key, { ...stored, body: `${JSON.stringify({ format: 2, sha256, record })}\n` });
  }
}

test.each([
  ["in a checkpoint", undefined],
  ["in a record after it", { kind: "kill", at: /^after record postponed/ }],
])("a dry run does not offer to prune an adopted machine whose note is %s", async (_, fault) => {
  const sim = await new Simulation().deployed("v1");
  sim.failing.add("destroy release");
  await sim.run("deploy", "v2");
  sim.failing.clear();
  sim.cloud.moveByHand(sim.machine("v1").id);
  await sim.run("adopt");
  await sim.run("deploy", "v3", { fault });
  const { leftovers } = await sim.run("status");
  expect(JSON.stringify(leftovers)).toContain("was adopted, so cutover does not destroy it");
  asFormat2(sim);
  const dry = await sim.run("prune", undefined, { dryRun: true });
  expect(dry.pruned.map(({ version }) => version)).not.toContain("v1");
});
