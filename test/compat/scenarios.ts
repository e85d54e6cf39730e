// What the first release did to each frozen store. Its own simulation runs `prepare` and `run`; today's has only the set-up.
import { BLIND, CUSTOM, hooks, stack } from "../simulation/world/simulation.js";

export type Command = [name: string, argument?: string, options?: object];

export interface Scenario {
  /** The fixture's name. */
  name: string;
  config?: object;
  platform?: object;
  /** The versions that are deployed first. Default: v1. */
  before?: string[];
  prepare?: (sim) => unknown;
  /** The command that is killed at every point. Without one the store is at rest. */
  run?: Command;
  /** For each of the simulation's noises, the times that it strikes in that command, counted from 1. */
  mishaps?: Record<string, number[]>;
  /** Another command, started beside it once the address has moved. */
  rival?: Command;
}

const STANDBY = { keepBlueMs: 3_600_000 };
const HOOKS = { hooks: hooks("migrate", "beforeSwitch", "afterSwitch", "beforeDestroy") };
const STACKS = { stacks: [stack("db", "shared"), stack("dns", "release", { afterMachine: true })] };
const DEPLOY: Command = ["deploy", "v2"];

const stage = (sim) => sim.run("deploy", "v2", { promote: false });

function adopt(sim) {
  sim.cloud.moveByHand();
  return sim.run("adopt");
}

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

/** What is tried on each of a scenario's stores. The first goes on with what was being done. */
export function commandsFor({ run, before = ["v1"] }: Scenario): Command[] {
  const always: Command[] = [["resume"], ["abort"], ["rollback"]];
  if (run) return [run, ...always];
  const destroy: Command = ["destroy", undefined, { yes: true }];
  return [["deploy", before.at(-1) ?? "shy"], ...always, ["promote"], ["prune"], ["deploy", "v3"], destroy];
}
