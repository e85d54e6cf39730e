// The state, in the shapes that users see.
import type { EnvironmentConfig } from "../contracts/config.js";
import type { Machine, MachineStatus } from "../contracts/platform.js";
import type { Leftover, MachineReport, OpenRunReport, ReleaseReport, RunReport } from "../contracts/results.js";
import { statusesOf } from "./locate.js";
import { greenOf, hasReached, hasTraffic, isRamping, label, pauseOf, withRole } from "./model/queries.js";
import { misplacedWorkers, type ServiceRelease } from "./model/service.js";
import type { Release, Run, State } from "./model/state.js";
import { originOf } from "./probe.js";
import type { Reader } from "./world.js";

export function urlOf({ endpoint }: EnvironmentConfig, { address }: State): string | null {
  return address && originOf(endpoint.protocol, address.address.host, address.address.port ?? endpoint.port);
}

/** By the name at which the live release was checked, since the config may have one that no release serves yet. */
export function publicUrlOf(config: EnvironmentConfig, state: State): string | null {
  const { protocol, host, port } = withRole(state, "live")?.proof?.endpoint ?? config.endpoint;
  const address = state.address?.address;
  return address ? originOf(protocol, host ?? address.host, address.port ?? port) : null;
}

/** With its present address, since the recorded one may be a stranger's by now. Without an answer, with the recorded one. */
function reportMachine(reader: Reader, machine: Machine, status: MachineStatus | null): MachineReport {
  const { host, port = machine.port } =
    status === null ? machine : status.state === "running" ? status : { host: null, port: undefined };
  const { direct } = reader.world.config.endpoint;
  return { id: machine.id, host, url: host && originOf(direct.protocol, host, port ?? direct.port) };
}

export async function reportRelease(reader: Reader, release: Release): Promise<ReleaseReport> {
  const { id, version, since, proven, adopted, irreversible, expiresAt } = release;
  const statuses = reader.signal.aborted ? [] : await statusesOf(reader, release.machines);
  const machines = release.machines.map((machine, index) => reportMachine(reader, machine, statuses[index] ?? null));
  return {
    id,
    version,
    stacks: release.stacks.map(({ stack }) => stack),
    machines,
    since,
    proven,
    adopted,
    irreversible,
    expiresAt,
  };
}

export function leftoverOf({ id, version, stacks, note }: Release, reason = "Its clean-up is unfinished."): Leftover {
  return { kind: "release", id, version, stacks: stacks.map(({ stack }) => stack), reason: note ?? reason };
}

/** In the middle of a run they are on their way, unless something has stood in it. */
function workerLeftovers(state: State): Leftover[] {
  const { toStop, toStart } = misplacedWorkers(state);
  const isAtWork = state.run?.command === "destroy" || state.run?.outcome === null;
  if (isAtWork && ![...toStop, toStart].some((release) => release?.service.obstacle)) return [];
  const leftover = ({ id, version, service }: ServiceRelease, news: string): Leftover => {
    const reason = [news, service.obstacle].filter(Boolean).join(" ");
    return { kind: "release", id: `${id}/workers`, version, stacks: [], reason };
  };
  const idle =
    toStop.length > 0
      ? `Its workers wait until those of ${toStop.map(label).join(" and ")} have stopped, or that machine is deleted.`
      : "Its workers may not be running.";
  return [
    ...toStop.map((release) => leftover(release, "Its workers may still be running, although it has no traffic.")),
    ...(toStart ? [leftover(toStart, idle)] : []),
  ];
}

export function leftoversOf(state: State): Leftover[] {
  const releases = state.releases.filter(({ role, adopted }) => (role === "condemned" || role === "kept") && !adopted);
  return [
    ...releases.map((release) => leftoverOf(release)),
    ...workerLeftovers(state),
    ...state.strays,
    ...state.leftAlone,
  ];
}

function phaseOf(state: State, run: Run): string {
  const green = greenOf(state);
  if (run.command === "destroy") return "destroying the environment";
  if (run.outcome !== null) return "cleaning up";
  if (run.failure) return hasReached(run, "prepared") ? "going back" : "discarding green";
  if (!green) return "preparing";
  const share = isRamping(state) ? `${state.traffic.seen[green.id] ?? 0}% of the traffic` : "the address";
  const pause = pauseOf(run);
  if (pause) return `paused${pause.outcome === "staged" ? "" : " for want of data"}, with ${share} on ${label(green)}`;
  if (hasTraffic(state, green.id)) return `watching ${label(green)}, which has ${share}`;
  if (hasReached(run, "prepared")) return `switching to ${label(green)}`;
  return `${green.machines.length > 0 ? "checking" : "building"} ${label(green)}`;
}

export function reportOpenRun(state: State): OpenRunReport | null {
  if (!state.run) return null;
  const { id, command, version, by, startedAt } = state.run;
  const { toStop, toStart } = misplacedWorkers(state);
  const idle = toStart && toStop.length === 0 && command !== "destroy" ? ", while no workers run" : "";
  return { id, command, version, by, startedAt, phase: phaseOf(state, state.run) + idle };
}

/** As it stands while unfinished. */
export function reportRun({ id, command, version, green, by, startedAt, failure, steps, ramp }: Run): RunReport {
  return {
    id,
    command,
    version,
    release: green,
    by,
    startedAt,
    finishedAt: null,
    outcome: null,
    reason: failure?.message ?? null,
    steps,
    ...(ramp?.analysis.length && { analysis: ramp.analysis }),
  };
}
