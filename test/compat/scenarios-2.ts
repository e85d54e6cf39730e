// The stores in test/fixtures/format-2/simulated, which the second release wrote.
import { STEPS } from "../simulation/world/balancer.js";
import { DOMAIN, HOLD, service } from "../simulation/world/remote.js";
import { adopt, DEPLOY, HOOKS, STACKS, stage, STANDBY, type Scenario } from "./scenarios.js";

/** It has a migration and a worker. */
const SERVICE = { ...service(), ...HOLD };
const HTTPS = { ...service({ domains: [DOMAIN] }), ...HOLD };
/**
 * A deploy stops by itself at its second step, with 25% of the traffic. With the simulation's own short `drain`, a few
 * milliseconds would decide whether a release is removed before the next one is built.
 */
const FLEET = { steps: STEPS.paused, whenInconclusive: "pause", drainMs: 2000 };

const pause = (sim) => sim.run(...DEPLOY);

export const SCENARIOS: Scenario[] = [
  { name: "service", config: HTTPS, before: ["v1", "v2"] },
  { name: "standby", config: { ...SERVICE, ...STANDBY }, before: ["v1", "v2"] },
  { name: "staged", config: SERVICE, prepare: stage },
  { name: "adopted", prepare: adopt },
  { name: "paused", config: { ...FLEET, ...service() }, balancer: "percent", prepare: pause },
  { name: "paused-by-machines", config: FLEET, balancer: "machines", prepare: pause },

  { name: "first-deploy", config: HTTPS, before: [], run: ["deploy", "v1"] },
  { name: "deploy", config: { ...HTTPS, ...HOOKS, ...STACKS }, run: DEPLOY },
  { name: "promote", config: { ...SERVICE, ...STANDBY }, prepare: stage, run: ["promote"] },
  { name: "going-back", config: SERVICE, run: ["deploy", "shy"] },
  { name: "aborted-deploy", config: { ...SERVICE, watchMs: 5000 }, run: DEPLOY, rival: ["abort"] },
  { name: "move-unanswered", config: SERVICE, run: DEPLOY, mishaps: { moveVanishes: [1] } },
  { name: "rollback-to-standby", config: { ...SERVICE, ...STANDBY }, before: ["v1", "v2"], run: ["rollback"] },
  { name: "rollback-by-rebuild", config: SERVICE, before: ["v1", "v2"], run: ["rollback"] },
  { name: "destroy", config: { ...HTTPS, ...STACKS }, run: ["destroy", undefined, { yes: true }] },
  { name: "fleet-deploy", config: FLEET, balancer: "percent", run: DEPLOY },
  { name: "fleet-promote", config: FLEET, balancer: "percent", prepare: pause, run: ["promote"] },
  { name: "fleet-abort", config: FLEET, balancer: "machines", prepare: pause, run: ["abort"] },
  { name: "fleet-going-back", config: FLEET, balancer: "percent", run: ["deploy", "flaky"] },
];
