// The stores in test/fixtures/format-1/simulated, which the first release wrote.
import { BLIND, CUSTOM } from "../simulation/world/simulation.js";
import { adopt, DEPLOY, HOOKS, STACKS, stage, STANDBY, type Scenario } from "./scenarios.js";

export const SCENARIOS: Scenario[] = [
  { name: "idle", before: ["v1", "v2"] },
  { name: "staged", prepare: stage },
  { name: "standby", config: STANDBY, before: ["v1", "v2"] },
  { name: "frozen", before: ["v1", "v2"], prepare: (sim) => sim.run("lock", "acquire", { message: "a sale" }) },
  { name: "adopted", prepare: adopt },
  { name: "shared-stacks", config: STACKS, before: ["v1", "v2"] },
  { name: "irreversible", config: STANDBY, prepare: (sim) => sim.run("deploy", "v2", { irreversible: true }) },
  { name: "failed-and-kept", prepare: (sim) => sim.run("deploy", "sick", { keepFailed: true }) },
  { name: "no-way-back", before: [], prepare: (sim) => sim.run("deploy", "shy") },
  { name: "destroyed", config: STACKS, prepare: (sim) => sim.run("destroy", undefined, { yes: true }) },

  { name: "first-deploy", before: [], run: ["deploy", "v1"] },
  { name: "deploy", config: { ...HOOKS, ...STACKS }, run: DEPLOY },
  { name: "promote", config: STANDBY, prepare: stage, run: ["promote"] },
  { name: "going-back", config: HOOKS, run: ["deploy", "shy"] },
  { name: "aborted-deploy", config: { watchMs: 5000 }, run: DEPLOY, rival: ["abort"] },
  { name: "rollback-to-standby", config: { ...HOOKS, ...STANDBY }, before: ["v1", "v2"], run: ["rollback"] },
  { name: "rollback-by-rebuild", config: HOOKS, before: ["v1", "v2"], run: ["rollback"] },
  { name: "move-refused", run: DEPLOY, mishaps: { moveRefused: [1] } },
  { name: "move-forbidden", run: DEPLOY, mishaps: { moveForbidden: [1] } },
  { name: "move-unanswered", run: DEPLOY, mishaps: { moveVanishes: [1] } },
  { name: "move-late", run: DEPLOY, mishaps: { moveIsLate: [1] } },
  { name: "move-back-unanswered", run: ["deploy", "shy"], mishaps: { moveVanishes: [2] } },
  { name: "custom-platform", platform: CUSTOM, run: ["deploy", "shy"], mishaps: { moveLosesReply: [1] } },
  { name: "unreadable-holder", platform: BLIND, run: DEPLOY, mishaps: { moveLosesReply: [1] } },
  { name: "destroy", config: STACKS, run: ["destroy", undefined, { yes: true }] },
];
