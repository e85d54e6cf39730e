// Promise 11: wherever moves work and a proven release can serve, a failing green loses the traffic in time.
import { hasReached } from "../../../src/rollout/model/queries.js";
import type { Simulation } from "./simulation.js";

const MOVE_NOISES = ["changeIsPartial", "rewriteIsLate", "moveForbidden", "moveRefused", "moveVanishes", "moveIsLate"];

const HANDOVER_NOISES = [
  "changeForbidden",
  "changeRefused",
  "changeVanishes",
  "changeIsLate",
  "mountFails",
  "sshDrops",
  "sshLosesReply",
  "sshIsLate",
  "reboots",
  "storeFails",
  "storeLosesReply",
];

/** What the way back may spend on lookups, the store and a hook together, once `maxOutage` is used up. */
const GRACE_MS = 2000;
/** The round that finds `maxOutage` used up, and the move itself. A balancer's has more calls, and its traffic lags. */
const ONE_MOVE_MS = 150;

export class WayBack {
  /** Since when the present owner has had a failing green to take the traffic from. */
  private duty: { pid: number; since: number } | null = null;
  /** For each process, until when its last renewal makes the lease certainly its own. */
  readonly leases = new Map<number, number>();

  constructor(private readonly simulation: Simulation) {}

  /** The process that could go back now, and should. */
  private ownerOnDuty() {
    const { cloud, promises, outages, noise, scheduler } = this.simulation;
    const owner = promises.writer;
    if (!owner?.isAtWork() || !owner.drivesRuns || owner.hasResult) return null;
    if (scheduler.now >= this.leases.get(owner.pid)) return null;
    const { run, releases } = owner.folded ?? promises.state;
    if (run?.outcome !== null || !hasReached(run, "sent") || cloud.serving() !== null || cloud.wasMovedByHand)
      return null;
    if (this.simulation.data.areVisitorsWaiting()) return null;
    // The release that is to get the address serves these visitors already.
    const gate = cloud.machines.get(cloud.holder)?.inside?.volume;
    if (gate?.visitors === "relayed" && gate.relayedBy === owner.pid) return null;
    const green = releases.find(({ id }) => id === run.green);
    const blue = releases.find(({ role }) => role === "live");
    const receivers = cloud.receivers().filter((id) => green?.machines.some((machine) => machine.id === id));
    if (receivers.length === 0 || green.irreversible) return null;
    // Beside blue, it is green's own machines that show it to be failing. And where blue fails too, green is not blamed.
    const isShared = receivers.length < cloud.receivers().length;
    const passes = (id: string) => cloud.answer(cloud.machines.get(id), isShared ? "machine" : "address") !== null;
    if (cloud.balancer && receivers.some(passes)) return null;
    const canServe = blue?.proven && blue.machines.some(({ id }) => cloud.machines.get(id)?.ailment === null);
    // With lookups down too, only a move can show that a machine is dead.
    const isFirstAlive = cloud.machines.get(blue?.machines[0]?.id)?.ailment === null;
    const isFindable = isFirstAlive || (this.simulation.neverHadOutage && !noise.readFails);
    const doMovesWork = !outages.of("move") && !MOVE_NOISES.some((name) => noise[name] > 0);
    // The way back with a volume needs the store, the cloud, and SSH to the machine that is to get it.
    if (this.simulation.hasVolumes && !this.canHandOver(blue)) return null;
    // An abort goes back only to a blue that it has seen pass.
    const isBlueDoubted = run.failure?.code === "aborted" && noise.probeFails > 0;
    return canServe && isFindable && doMovesWork && !isBlueDoubted && !owner.isWaitingToRetryMove() ? owner : null;
  }

  private canHandOver(blue): boolean {
    const { cloud, outages, noise } = this.simulation;
    const machine = cloud.machines.get(blue?.machines[0]?.id);
    const isNoisy = HANDOVER_NOISES.some((name) => noise[name] > 0);
    // A change whose answer was lost is waited for.
    const isSettled = !outages.isFelt("volumes") && !this.simulation.promises.state.volume?.sends.length;
    // SSH to a machine begins with a lookup of its IP.
    const isCutOff = (["ssh", "locate", "store"] as const).some((service) => outages.isFelt(service));
    return isSettled && !machine?.inside.refusesSsh && !isCutOff && !isNoisy;
  }

  isOnDuty(pid: number): boolean {
    return this.duty?.pid === pid;
  }

  /** Called after every event. Says how the promise was broken, if it was. */
  breach(): string | null {
    const { scheduler, config } = this.simulation;
    const { duty } = this;
    const owner = this.ownerOnDuty();
    if (owner?.pid !== duty?.pid) this.duty = owner && { pid: owner.pid, since: scheduler.now };
    if (!owner || owner.pid !== duty?.pid) return null;
    const failedForMs = scheduler.now - duty.since;
    const limitMs =
      config.maxOutageMs + config.intervalMs + GRACE_MS + ONE_MOVE_MS * (this.simulation.cloud.balancer ? 4 : 1);
    return failedForMs > limitMs ? `11: a failing green has had the traffic for ${failedForMs} ms` : null;
  }
}
