// How each frozen store came about. The release that wrote it runs `prepare` and `run` in its own simulation, and today's
// simulation takes only the set-up from here.
import { hooks, stack } from "../simulation/world/simulation.js";

export type Command = [name: string, argument?: string, options?: object];

export interface Scenario {
  /** The fixture's name. */
  name: string;
  config?: object;
  platform?: object;
  /** With a balancer, each release has two machines. */
  balancer?: "percent" | "machines";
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

export const STANDBY = { keepBlueMs: 3_600_000 };
export const HOOKS = { hooks: hooks("migrate", "beforeSwitch", "afterSwitch", "beforeDestroy") };
export const STACKS = { stacks: [stack("db", "shared"), stack("dns", "release", { afterMachine: true })] };
export const DEPLOY: Command = ["deploy", "v2"];

export const stage = (sim) => sim.run("deploy", "v2", { promote: false });

export function adopt(sim) {
  sim.cloud.moveByHand();
  return sim.run("adopt");
}

/** What is tried on each of a scenario's stores. The first goes on with what was being done. */
export function commandsFor({ run, before = ["v1"] }: Scenario): Command[] {
  const always: Command[] = [["resume"], ["abort"], ["rollback"]];
  if (run) return [run, ...always];
  const destroy: Command = ["destroy", undefined, { yes: true }];
  return [["deploy", before.at(-1) ?? "shy"], ...always, ["promote"], ["prune"], ["deploy", "v3"], destroy];
}
