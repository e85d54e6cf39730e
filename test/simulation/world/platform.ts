import { CutoverError } from "../../../src/contracts/errors.js";
import type { PlatformParts } from "../../../src/contracts/platform.js";
import { heldBy, locateEach, ONE_MACHINE_AT_A_TIME } from "../../../src/platforms/common.js";
import { ADDRESS, APP_OUTPUT, READ_LAG_MS } from "./cloud.js";
import type { Service } from "./outages.js";
import type { Process } from "./process.js";
import type { Simulation } from "./simulation.js";

/** How long after it was sent a move or a create can land. */
export const LATEST_EFFECT_MS = 3000;

/** One call that changes the traffic, and what it meets on its way. */
export async function sendMove(simulation: Simulation, process: Process, signal: AbortSignal, send, isLeased = true) {
  const { scheduler, promises, outages } = simulation;
  if (isLeased) promises.onSend(process);
  const { moveFailedAt } = process;
  // For this process moves do not work for as long as its call is held up, which can outlast the outage.
  if (outages.of("move")) process.moveFailedAt = Infinity;
  const fault = outages.of("move") && (await outages.meet("move", process, signal).catch((error) => error));
  process.moveFailedAt = fault ? scheduler.now : moveFailedAt;
  signal.throwIfAborted();
  const answer = !fault
    ? await process.effect("move", send)
    : fault.code === "cloud-unreachable"
      ? { outcome: "unknown", reason: fault.message }
      : { outcome: "refused", reason: fault.message, retryAfterMs: fault.transient ? 300 : null };
  if (answer.outcome === "refused") process.moveFailedAt = scheduler.now;
  return answer;
}

/** The simulated cloud's calls, in one object so that a test can replace any of them through `simulation.platform`. */
export type CloudCalls = ReturnType<typeof cloudCalls>;

function cloudCalls(simulation: Simulation, process: Process) {
  const { cloud, scheduler, promises, outages, inputs } = simulation;

  async function ask<T>(service: Service, signal: AbortSignal, read: () => T): Promise<T> {
    if (outages.of(service)) await outages.meet(service, process, signal);
    await process.sleep(scheduler.between(1, 10), signal);
    if (simulation.chance("readFails"))
      throw new CutoverError("cloud-failed", "The cloud answered 503.", { transient: true });
    return read();
  }

  function send(id: string) {
    promises.onMove(process, id);
    simulation.log.push(`move ${cloud.machines.get(id)?.version}`);
    const isBarred = !cloud.machines.has(id) || simulation.failing.has(`move ${cloud.machines.get(id).version}`);
    if (simulation.chance("moveForbidden") || isBarred)
      return { outcome: "refused", reason: "403", retryAfterMs: null };
    if (simulation.chance("moveRefused")) return { outcome: "refused", reason: "422 pending event", retryAfterMs: 300 };
    if (simulation.chance("moveVanishes")) return { outcome: "unknown", reason: "timed out" };
    const onLanding = promises.onAccepted(id);
    const land = () => {
      onLanding();
      if (cloud.machines.has(id) && cloud.addressStack !== null) cloud.assign(id);
    };
    if (simulation.chance("moveIsLate")) {
      cloud.movesInFlight.push(id);
      scheduler.after(scheduler.between(1, LATEST_EFFECT_MS), () => {
        cloud.movesInFlight.splice(cloud.movesInFlight.indexOf(id), 1);
        land();
      });
      return { outcome: "unknown", reason: "still in progress" };
    }
    land();
    return simulation.chance("moveLosesReply")
      ? { outcome: "unknown", reason: "connection reset" }
      : { outcome: "done" };
  }

  async function move({ to }, signal: AbortSignal) {
    const answer = await sendMove(simulation, process, signal, () => send(to.id));
    if (simulation.failing.has(`hang after move ${cloud.machines.get(to.id)?.version}`))
      await process.sleep(600_000, signal);
    return answer;
  }

  return {
    identity: { kind: "simulated", region: simulation.region },
    inputsAreComplete: true,
    readLagMs: READ_LAG_MS,
    lateMoveMs: Infinity,
    // Only the built-in clouds have SSH. Elsewhere a machine is its app, as on the local platform.
    outlivesApp: Boolean(process.config.ssh),
    keepsOwnAddress: simulation.keepsOwnAddress,
    preflight: (_, signal) => ask("find", signal, () => []),
    machineInputs: async (context) => ({ ...inputs, outputs: context.outputs }),
    addressProgram: () => ({ program: "address", args: {} }),
    releaseProgram: ({ environmentId, context, inputs, closed, zone }) => ({
      program: "release",
      args: {
        environmentId,
        ...context,
        inputs,
        ...(closed?.includes("port") && { isPortClosed: true }),
        ...(zone && { zone }),
      },
    }),
    move,
    holder: (_, signal) =>
      ask("holder", signal, () => (simulation.chance("readIsStale") ? cloud.staleHolder() : cloud.holder)),
    async logs(id) {
      await outages.meet("logs", process);
      return `${APP_OUTPUT} of ${id}`;
    },
    async locate(id, _, signal) {
      if (outages.of("locate")) await outages.meet("locate", process, signal);
      const machine = cloud.machines.get(id);
      if (!machine) return { state: "gone" };
      if (machine.ailment === "dead") return { state: "stopped", reason: "exited with code 1" };
      return { state: "running", host: machine.hasOwnAddress ? id : null };
    },
    findMachines: (signal) =>
      ask("find", signal, () =>
        [...cloud.machines.values()]
          .filter(({ release }) => release !== null)
          .map(({ id, environmentId, release }) => ({ id, environmentId, release })),
      ),
    removeMachine: ({ id }) => process.effect("remove machine", () => simulation.deleteMachine(process, id)),
    findAddress: async () => (cloud.addressStack === null ? null : { host: ADDRESS }),
  };
}

export function connectPlatform(simulation: Simulation, process: Process): PlatformParts {
  const calls = { ...cloudCalls(simulation, process), ...simulation.platform };
  const { identity, move, holder, locate, movesByUp, preflight, ...others } = calls;
  return {
    identity,
    compute: {
      ...others,
      locate: locate && ((ids, address, signal) => locateEach(ids, (id) => locate(id, address, signal))),
    },
    router: {
      ...others,
      preflight,
      can: ONE_MACHINE_AT_A_TIME,
      routesByUp: movesByUp,
      route: ({ targets: [pool], ...place }, signal) => move({ ...place, to: pool.machines[0], pool }, signal),
      read: holder && (async (address, signal) => heldBy(await holder(address, signal))),
    },
  };
}
