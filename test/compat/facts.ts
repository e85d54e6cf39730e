// What a release of cutover does, as data. The first release's answers are in test/fixtures/released/facts.json.
import { join } from "node:path";
import { loadConfig } from "../../src/config/load.js";
import { openPlatform } from "../../src/platforms/registry.js";
import { hooks, Simulation, stack } from "../simulation/world/simulation.js";
import { titleOf } from "./moments.js";
import type { Command } from "./scenarios.js";

export const ENVIRONMENTS = ["local", "droplet", "ec2", "custom"].flatMap((name) => [`${name}-plain`, name]);

/** An upgrade that changed any of these would replace production, or lose sight of it. */
export async function platformFacts(fixtures: string, environment: string) {
  const config = await loadConfig({ config: join(fixtures, "released/project/orchestrator.config.ts"), environment });
  const platform = await openPlatform(config.platform, { ...config, directory: "/shop", engine: null });
  // This also runs inside the first release, where one object is both parts.
  const { compute = platform, router = platform } = platform;
  const environmentId = "0a1b2c3d";
  const context = { app: "shop", environment, version: "1.4.2", release: "r1-aaaaaa", outputs: { db: { url: "db" } } };
  const inputs = await compute.machineInputs(context);
  const addressCall = router.addressProgram({ environmentId, target: null });
  const { tags } = compute.releaseProgram({ environmentId, context, inputs }).args;
  return JSON.parse(JSON.stringify({ identity: platform.identity, inputs, addressCall, tags }));
}

/** Every path in a value, with the type at its end: "live.machines[].id: string". */
function keysOf(value: unknown, path = ""): string[] {
  if (Array.isArray(value)) return [`${path}: list`, ...new Set(value.flatMap((item) => keysOf(item, `${path}[]`)))];
  if (value === null || typeof value !== "object") return [`${path}: ${value === null ? "null" : typeof value}`];
  return Object.entries(value).flatMap(([key, field]) => keysOf(field, path ? `${path}.${key}` : key));
}

const TOUR: Command[] = [
  ["plan", "v1"],
  ["deploy", "v1"],
  ["deploy", "v2", { promote: false }],
  ["promote", "v9"],
  ["promote"],
  ["canary"],
  ["rollback", undefined, { dryRun: true }],
  ["rollback"],
  ["deploy", "shy"],
  ["deploy", "sick", { keepFailed: true }],
  ["prune"],
  ["lock", "acquire", { message: "a sale" }],
  ["deploy", "v3"],
  ["lock", "release"],
  ["deploy", "v3", { fault: { kind: "kill", at: /^after create/ } }],
  ["status"],
  ["resume"],
  ["abort"],
  ["adopt"],
  ["pulumi", "live"],
  ["history"],
  ["destroy"],
  ["destroy", undefined, { yes: true }],
];

/** For each command of an environment's life: its outcome, its steps' names, and the keys of its result, events and hooks. */
export async function commandFacts() {
  const sim = new Simulation({
    config: { keepBlueMs: 3_600_000, hooks: hooks("migrate", "afterSwitch"), stacks: [stack("db", "shared")] },
  });
  const facts = [];
  for (const command of TOUR) {
    const result = await sim.run(...command);
    if (!result) continue;
    const { events } = sim.processes.at(-1);
    const byType = Object.fromEntries(events.map((event) => [event.type, event]));
    facts.push({
      command: titleOf(command),
      outcome: [result.outcome, result.error?.code ?? null],
      steps: [...new Set(events.filter(({ type }) => type === "step-started").map(({ step }) => step))],
      keys: keysOf(JSON.parse(JSON.stringify({ result, events: byType, hooks: sim.hookCalls.splice(0) }))),
    });
  }
  return facts;
}
