// The steps that a deploy would take. The decision itself is asked, of a journal in memory in which every step succeeds.
import type { Machine } from "../contracts/platform.js";
import { decide } from "../rollout/decision/decide.js";
import type { Step } from "../rollout/decision/step.js";
import { Seen, type Goal, type Observation, type View } from "../rollout/decision/view.js";
import { planMachine } from "../rollout/inputs.js";
import { stackRecordFor } from "../rollout/layout.js";
import { STEP_LIMIT } from "../rollout/loop.js";
import type { Entry } from "../rollout/model/entries.js";
import { ledger } from "../rollout/model/ledger.js";
import { findRelease, label, nameOf, withRole } from "../rollout/model/queries.js";
import { uncoveredDomains } from "../rollout/model/service.js";
import { isBalancer } from "../rollout/model/shares.js";
import type { Split } from "../rollout/model/split.js";
import { MACHINE } from "../rollout/model/state.js";
import { proofOf } from "../rollout/proof.js";
import { addressCallHash } from "../rollout/steps/address.js";
import { probeLive } from "../rollout/steps/confirm.js";
import { assertNoData } from "../rollout/steps/data.js";
import { compare } from "../rollout/steps/stacks.js";
import type { Reader } from "../rollout/world.js";
import { formatDuration } from "../system/durations.js";

type Effect = Entry | Observation;

export interface Rehearsed {
  step: Step;
  /** Null for a step that is not worth telling. */
  words: string | null;
}

function imaginedMachines({ world }: Reader, release: string): Machine[] {
  return Array.from({ length: world.compute.count ?? 1 }, (_, index) => ({ id: `${release}/${index}`, host: null }));
}

/** What the step would journal and observe. Whether a release can be kept as it is, is really found out. */
async function imagine(reader: Reader, { state, config, addressCall }: View, step: Step): Promise<Effect[]> {
  const release = "release" in step ? (step.release?.id ?? "") : "";
  const owner = "layer" in step && step.layer.scope !== "shared" ? release : null;
  switch (step.kind) {
    case "record":
      return [step.entry];
    case "compare":
      return [await compare(reader, step.release, step.layer)];
    case "verify-live":
      return [(await probeLive(reader, step.release))[0]];
    case "guard-data":
      await assertNoData(reader, findRelease(reader.state, release));
      return [{ kind: "data-guarded" }];
    case "look-inside":
      return [{ kind: "looked-inside", release, wasAnswered: true, isOff: false, commands: 0 }];
    case "check-holder":
      return [{ kind: "holder-checked", proof: proofOf(config) }];
    case "check-new-standby":
      return [{ kind: "standby-checked", fault: null }];
    case "locate-foreign-workers":
      return [{ kind: "foreign-workers-located", areOff: false }];
    case "look-at-production":
      return [{ kind: "production-seen", trouble: null }];
    case "preflight":
      return [{ kind: "preflight-passed", mayHaveStrays: false }];
    case "destroy-address":
      return [{ type: "address-removed" }];
    case "address":
      return [{ type: "address-ready", record: { address: { host: "" }, stack: "", call: addressCall }, holder: null }];
    case "create": {
      const { name } = step.layer;
      const machines = name === MACHINE ? imaginedMachines(reader, release) : undefined;
      const planning = machines && config.ssh && planMachine(reader, { ...step.release, stacks: [] });
      // Inputs that rest on a stack or a hook are not known yet.
      const { builtFrom } = (await planning?.catch(() => null)) ?? {};
      return [
        {
          type: "stack-intended",
          release: owner,
          record: stackRecordFor(config, state, release, step.layer),
          ...builtFrom,
        },
        { type: "stack-created", release: owner, name, outputs: null, machines },
        { kind: "same", release, layer: name },
      ];
    }
    case "gate":
      return [{ type: "stack-ready", release: owner, name: step.layer.name, onBehalfOf: release }];
    case "hook":
      return [{ type: "hook-finished", hook: step.hook, release }];
    case "connect":
      return step.release.machines.map(({ id }) => ({
        type: "host-key",
        release,
        machine: id,
        key: "",
        isInUse: true,
      }));
    case "install":
    case "await-migration":
      return [{ type: "service-changed", release, changes: { stage: "installed" } }];
    case "migrate":
      return [{ type: "service-changed", release, changes: { stage: "migrated" } }];
    case "start": {
      const covered = withRole(state, "live")?.service?.covered ?? [];
      return [{ type: "service-changed", release, changes: { stage: "started", covered } }];
    }
    case "workers":
      return [{ type: "service-changed", release, changes: { workers: step.areRunning ? "running" : "stopped" } }];
    case "certify":
      return [{ kind: "certified", release }];
    case "shut-down":
      return [{ kind: "shut-down", release }];
    case "seal":
      return [{ kind: "sealed", release }];
    case "check":
    case "recheck":
      return [{ kind: "passed", release }];
    case "find-way-back":
      return [{ kind: "can-return", release }];
    case "wind-down":
      return [{ kind: "wound-down", mayHold: step.plan.fits }];
    case "await-lift":
      return [{ type: "hold-ended", release }];
    case "route":
      return [{ type: "moved", split: state.traffic.wanted }];
    case "confirm":
      return [{ kind: "confirmed", release }];
    case "watch":
      return [{ kind: "watched", release }];
    case "check-blue":
      return [{ kind: "blue-serves" }];
    case "attach":
      return [{ kind: "attached", release }];
    case "detach":
      return [{ kind: "detached", release }];
    case "judge":
      // The plan goes on past a pause, as a `promote` would.
      return [step.step ? { type: "judged", passed: step.step.weight } : { type: "promoted", full: false }];
    case "look-for-adopted":
      return [{ kind: "located", release, isGone: false }];
    case "look-into":
      return [{ kind: "would-delete", release, machines: step.release.machines.map(({ id }) => id) }];
    case "destroy":
      return [{ type: "stack-removed", release: step.release?.id ?? null, name: step.stack.name }];
    case "sweep":
      return [{ kind: "swept", when: step.when }];
    case "look-for-addresses":
      return [{ kind: "addresses-searched" }];
    default:
      return [];
  }
}

function describeRecord({ state: before, config }: View, entry: Entry, after: View["state"]): string | null {
  const blue = findRelease(after, withRole(before, "live")?.id);
  if (entry.type === "staged") return "Leave it staged, for `cutover promote`";
  if (entry.type === "overtaken") return `Leave the traffic on ${nameOf(withRole(after, "live"))} meanwhile`;
  if (entry.type === "unchanged" && blue) return `Keep ${label(blue)}, which is live and unchanged`;
  if (entry.type !== "proven" || blue?.role !== "standby") return null;
  return blue.adopted
    ? `Leave ${label(blue)} running as the standby, since cutover did not build it`
    : `Keep ${label(blue)} on standby for ${formatDuration(config.keepBlueMs)}`;
}

function describe({ state, config, router }: View, step: Step, count: number): string | null {
  switch (step.kind) {
    case "address":
      return state.address ? "Update the address" : "Set up the address";
    case "create": {
      const { layer } = step;
      if (layer.scope === "machine")
        return `Create ${count === 1 ? "a machine" : `${count} machines`} for ${nameOf(step.release)}`;
      const gate = "ready" in layer && layer.ready ? ", and wait until it is ready" : "";
      return `${layer.scope === "shared" ? "Bring up the shared" : "Create the"} stack ${layer.name}${gate}`;
    }
    case "hook":
      return `Run the ${step.hook} hook`;
    case "install":
      return "Pull its image, over SSH";
    case "migrate":
      return "Run its migration";
    case "start":
      return "Start the app and its proxy";
    case "certify":
      return `Get a certificate for ${uncoveredDomains(step.release.service).join(", ")}`;
    case "workers":
      return `${step.areRunning ? "Start" : "Stop"} the workers of ${nameOf(step.release)}`;
    case "check": {
      const name = step.release.role === "staged" ? `the staged ${label(step.release)}` : nameOf(step.release);
      return `Check ${name} at its own address, until ${config.passes} rounds in a row pass`;
    }
    case "wind-down":
      return step.plan.fits
        ? `Empty ${nameOf(step.plan.release)} of connections, and hold new ones for up to ${formatDuration(config.maxHoldMs)}`
        : null;
    case "attach":
      return "Put it into the balancer with no share, and wait until that finds it healthy";
    case "route": {
      const what = isBalancer(router) ? `${state.traffic.wanted[step.release.id] ?? 0}% of the traffic` : "the address";
      return `Move ${what} ${step.isWayBack ? "back " : ""}to ${nameOf(step.release)}`;
    }
    case "judge": {
      const share = state.traffic.seen[step.release.id] ?? 0;
      const { weight = share, forMs = null } = step.step ?? {};
      const at = `at ${share}%${weight === share ? "" : `, the nearest share of machines to ${weight}%`}`;
      return forMs === null ? `Pause ${at}, until \`cutover promote\`` : `Watch it for ${formatDuration(forMs)} ${at}`;
    }
    case "detach":
      return `Take ${label(step.release)} out of the balancer${router.can.drain ? ", once it has no request left" : ""}`;
    case "confirm":
      return "Confirm it through the address";
    case "watch":
      return `Watch it for ${formatDuration(config.watchMs)}`;
    case "drain":
      return `Drain ${label(step.release)} for ${formatDuration(step.ms)}`;
    case "destroy":
      if (!step.release) return `Destroy the shared stack ${step.stack.name}`;
      return `Destroy ${step.stack.name === MACHINE ? "" : `the stack ${step.stack.name} of `}${label(step.release)}`;
    default:
      return null;
  }
}

interface Opening {
  /** Of a new run, which first ends any that is open. Without one, the open run is carried on. */
  start: Entry | null;
  /** The open run is unwound only if its green does not have all the traffic. */
  overtakes: boolean;
  split: Split;
  random: string;
}

export async function rehearse(reader: Reader, { start, overtakes, split, random }: Opening): Promise<Rehearsed[]> {
  const { config, router, clock, actor } = reader.world;
  const stamp = { seq: 0, at: clock.date().toISOString() };
  const seen = new Seen();
  const constant = { config, router, seen, leasedAt: 0, wallTime: Date.parse(stamp.at), random };
  const addressCall = addressCallHash(reader);
  const rehearsed: Rehearsed[] = [];
  const stop: Entry = { type: "stop-requested", request: { command: "deploy", forced: false, by: actor } };
  let goal: Goal = start && reader.state.run ? "settle" : "run";
  let state = start && !overtakes ? ledger.fold(reader.state, goal === "run" ? start : stop, stamp) : reader.state;
  for (let now = 0; rehearsed.length < STEP_LIMIT;) {
    seen.follow(state, state, now);
    const view: View = { ...constant, goal, state, now, addressCall, routing: { kind: "known", split, machines: [] } };
    const step = decide(view);
    if (step.kind === "pause" && goal === "settle") {
      state = ledger.fold(state, stop, stamp);
      continue;
    }
    if (step.kind === "finish" && goal === "settle" && start) {
      [state, goal] = [ledger.fold(state, start, stamp), "run"];
      seen.beginRun();
      continue;
    }
    if (step.kind === "finish" || step.kind === "pause" || step.kind === "give-up") break;
    for (const effect of await imagine(reader, view, step)) {
      if ("kind" in effect && !("type" in effect)) seen.note(effect);
      else state = ledger.fold(state, effect, { ...stamp, seq: ++stamp.seq });
    }
    seen.follow(view.state, state, now);
    if (state.traffic.epoch !== view.state.traffic.epoch) split = state.traffic.seen;
    if ("ms" in step) now += step.ms;
    rehearsed.push({
      step,
      words:
        step.kind === "record"
          ? describeRecord(view, step.entry, state)
          : describe(view, step, reader.world.compute.count ?? 1),
    });
  }
  return rehearsed;
}
