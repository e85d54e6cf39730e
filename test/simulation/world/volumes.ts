// The cloud's side of the volume: changes that are refused, lost or late, reads that lag, and snapshots that take time.
import { CutoverError, invalid } from "../../../src/contracts/errors.js";
import type { MoveAnswer } from "../../../src/contracts/platform.js";
import type { CloudSnapshot, CloudVolume, VolumeChange, Volumes } from "../../../src/contracts/volume.js";
import { READ_LAG_MS, type CloudMachine } from "./cloud.js";
import type { Folders } from "./data.js";
import { LATEST_EFFECT_MS } from "./platform.js";
import { EPOCH, type Process } from "./process.js";
import type { Simulation } from "./simulation.js";
import { boot, mountIfWanted } from "./volume-calls.js";

export const VOLUME_NOISES = [
  ...["changeForbidden", "changeRefused", "changeVanishes", "changeIsLate", "changeIsLate", "changeLosesReply"],
  ...["orderFails", "orderIsLate", "orderLosesReply", "listIsStale", "snapshotIsSlow", "snapshotFails"],
  ...["buttonIsIgnored", "mountFails", "diskIsBusy"],
];

/** A frozen process sends its change on waking, and that change may then be late too. */
const LATE_CHANGE_MS = 8000;

/** A machine that boots waits this long for the volume's device. */
const BOOT_WAIT_MS = 20_000;

export interface Disk extends CloudVolume {
  /** Null until it is formatted. */
  folders: Folders | null;
  fileSystemGb: number;
  /** The cloud names its machine already, and the machine does not see it yet. */
  isAttaching?: boolean;
  /** The journal that ordered it raw. */
  madeFor: string | null;
  /** The snapshot that it was made from. */
  source?: string;
  snapshotAt: number;
  /** The app has written this much. */
  usedGb?: number;
}

export const isFull = (disk: Disk | undefined) => disk?.usedGb >= disk?.fileSystemGb;

export interface Snapshot extends Omit<CloudSnapshot, "status"> {
  folders: Folders | null;
  takenAt: number;
  readyAt: number;
  fails: boolean;
}

export const deviceOf = ({ name }: Pick<CloudVolume, "name">) => `/dev/disk/by-id/${name}`;

const described = ({ id, name, zone, sizeGb, machine }: Disk): CloudVolume => ({ id, name, zone, sizeGb, machine });

export class Disks {
  readonly snapshots = new Map<string, Snapshot>();
  readonly inFlight: { change: VolumeChange; machine: string }[] = [];
  snapshotGapMs = 0;
  made = 0;
  /** What reads showed until each recent change, oldest first. */
  private past: { until: number; view: ReturnType<Disks["view"]> }[] = [];

  constructor(private readonly simulation: Simulation) {}

  continueFrom({ snapshots, made }: Disks): void {
    for (const [id, snapshot] of snapshots) this.snapshots.set(id, structuredClone(snapshot));
    this.made = made;
  }

  all(): Disk[] {
    return [...this.simulation.cloud.volumes.values()];
  }

  /** The volumes that the machine can see. */
  on({ id }: CloudMachine): Disk[] {
    return this.all().filter(({ machine, isAttaching }) => machine === id && !isAttaching);
  }

  statusOf({ readyAt, fails }: Snapshot): CloudSnapshot["status"] {
    return this.simulation.scheduler.now < readyAt ? "pending" : fails ? "failed" : "ready";
  }

  private view() {
    const machines = [...this.simulation.cloud.machines.values()];
    const isOff = ({ ailment, isHung }: CloudMachine) => ailment === "dead" && !isHung;
    return { volumes: this.all().map(described), off: machines.filter(isOff).map(({ id }) => id) };
  }

  /** Call it before anything that a read would show. */
  willChange(): void {
    const { now } = this.simulation.scheduler;
    this.past = [...this.past.filter(({ until }) => until > now - READ_LAG_MS), { until: now, view: this.view() }];
  }

  read() {
    const { scheduler } = this.simulation;
    const lagMs = this.simulation.chance("listIsStale") ? READ_LAG_MS - 1 : 0;
    return this.past.find(({ until }) => until > scheduler.now - lagMs)?.view ?? this.view();
  }

  /** With `isHung` the machine stays on for the cloud, and does nothing any more. */
  cutPower(machine: CloudMachine, { isHung = false } = {}): void {
    this.willChange();
    this.simulation.services.reboot(machine);
    if (machine.ailment !== "dead") machine.whenOn = { ailment: machine.ailment };
    Object.assign(machine, { ailment: "dead", isHung, hungWith: isHung ? machine.inside.volume?.mounted : null });
    if (machine.inside.volume) machine.inside.volume.mounted = null;
    this.simulation.data.onChange();
  }

  powerOn(machine: CloudMachine): void {
    if (!machine.whenOn || machine.isHung) return;
    this.willChange();
    Object.assign(machine, machine.whenOn, { whenOn: undefined });
    boot(this.simulation, machine);
  }

  /** Why the cloud would refuse the change now. */
  obstacle(change: VolumeChange, volume: string, id: string): MoveAnswer | null {
    const { machines, volumes } = this.simulation.cloud;
    const [disk, machine] = [volumes.get(volume), machines.get(id)];
    const refused = (reason: string, retryAfterMs = null) => ({ outcome: "refused", reason, retryAfterMs }) as const;
    if (change === "power-on" && !machine) return refused("404 no such machine");
    if (change !== "attach" && change !== "detach") return null;
    if (!disk) return refused("404 no such volume");
    if (disk.isAttaching) return refused("422 pending event", 300);
    if (change === "detach") return null;
    if (!machine) return refused("404 no such machine");
    if (machine.zone !== disk.zone) return refused("422 another zone");
    return (disk.machine ?? id) === id ? null : refused("422 attached to another machine", 300);
  }

  land(change: VolumeChange, volume: string, id: string): void {
    const { cloud, data } = this.simulation;
    const [disk, machine] = [cloud.volumes.get(volume), cloud.machines.get(id)];
    if (!machine || this.obstacle(change, volume, id)) return;
    this.simulation.trace(`${change} lands on ${id}`);
    this.willChange();
    if (change === "attach") {
      disk.machine = id;
      const { scheduler } = this.simulation;
      const isAwaited = scheduler.now - machine.inside.bootedAt < BOOT_WAIT_MS;
      if (machine.ailment !== "dead" && (scheduler.random() < 0.5 || isAwaited))
        mountIfWanted(this.simulation, machine);
    } else if (change === "detach") {
      if (disk.machine !== id) return;
      data.onDetach(disk, machine);
      disk.machine = null;
    } else if (change === "power-on") this.powerOn(machine);
    else if (change === "power-off" || !(machine.isHung || this.simulation.chance("buttonIsIgnored"))) {
      data.onPowerOff(machine);
      this.cutPower(machine);
    }
    data.onChange();
  }

  landLate(change: VolumeChange, volume: string, machine: string): void {
    const { scheduler, cloud } = this.simulation;
    const [send, disk] = [{ change, machine }, cloud.volumes.get(volume)];
    const isShown = change === "attach" && disk.machine === null && scheduler.random() < 0.5;
    if (isShown) {
      this.willChange();
      Object.assign(disk, { machine, isAttaching: true });
    }
    this.inFlight.push(send);
    scheduler.after(scheduler.between(1, LATEST_EFFECT_MS), () => {
      this.inFlight.splice(this.inFlight.indexOf(send), 1);
      if (isShown) disk.isAttaching = false;
      this.land(change, volume, machine);
    });
  }
}

export function connectVolumes(simulation: Simulation, process: Process): Volumes {
  const { cloud, disks, data, scheduler, outages, failing, log } = simulation;
  const failure = (said: string, transient = true) =>
    new CutoverError("cloud-failed", `The cloud ${said}.`, { transient });

  async function ask<T>(signal: AbortSignal, read: () => T): Promise<T> {
    if (outages.of("volumes")) await outages.meet("volumes", process, signal);
    await process.sleep(scheduler.between(1, 10), signal);
    if (simulation.chance("readFails")) throw failure("answered 503");
    return read();
  }

  async function order<T>(name: string, signal: AbortSignal, act: () => T): Promise<T> {
    if (outages.of("volumes")) await outages.meet("volumes", process, signal);
    signal.throwIfAborted();
    if (failing.has(name)) throw failure(`would not ${name}`, false);
    if (simulation.chance("orderFails")) throw failure("answered 503");
    const land = () => {
      simulation.trace(`${process.pid} has the cloud ${name}`);
      return act();
    };
    if (simulation.chance("orderIsLate")) {
      scheduler.after(scheduler.between(1, LATEST_EFFECT_MS), () => void (async () => land())().catch(() => {}));
      throw failure("did not answer");
    }
    const value = await process.effect(name, land);
    if (simulation.chance("orderLosesReply")) throw failure("did not answer");
    return value;
  }

  function found(id: string): Disk {
    if (!cloud.volumes.has(id)) throw new CutoverError("volume-gone", `There is no volume ${id}.`);
    return cloud.volumes.get(id);
  }

  function send(change: VolumeChange, volume: string, machine: string): MoveAnswer {
    const line = `${change} ${cloud.machines.get(machine)?.version}`;
    simulation.trace(`${process.pid} sends ${change} of ${volume} for ${machine}`);
    data.onSend(process, change, machine);
    log.push(line);
    if (simulation.chance("changeForbidden") || failing.has(line))
      return { outcome: "refused", reason: "403", retryAfterMs: null };
    if (simulation.chance("changeRefused"))
      return { outcome: "refused", reason: "422 pending event", retryAfterMs: 300 };
    if (simulation.chance("changeVanishes")) return { outcome: "unknown", reason: "timed out" };
    const obstacle = disks.obstacle(change, volume, machine);
    if (obstacle) return obstacle;
    if (simulation.chance("changeIsLate") || failing.has(`late ${line}`)) {
      disks.landLate(change, volume, machine);
      return { outcome: "unknown", reason: "still in progress" };
    }
    disks.land(change, volume, machine);
    return simulation.chance("changeLosesReply")
      ? { outcome: "unknown", reason: "connection reset" }
      : { outcome: "done" };
  }

  function listed(snapshot: Snapshot): CloudSnapshot {
    const { id, volume, zone, sizeGb, reason, release, createdAt } = snapshot;
    return { id, volume, zone, sizeGb, reason, release, createdAt, status: disks.statusOf(snapshot) };
  }

  return {
    place: `simulated ${simulation.region}`,
    readLagMs: READ_LAG_MS,
    lateChangeMs: LATE_CHANGE_MS,
    snapshotGapMs: disks.snapshotGapMs,

    async assertZone(zone, inputs) {
      if ((inputs.zone ?? zone) !== zone)
        throw invalid("volume-refused", `The volume is in ${zone}, and the config asks for ${inputs.zone}.`);
    },

    machine: (id, signal) =>
      ask(signal, () =>
        cloud.machines.has(id)
          ? { power: disks.read().off.includes(id) ? "off" : "on", zone: cloud.machines.get(id).zone }
          : { power: "gone", zone: null },
      ),

    list: (signal) => ask(signal, () => disks.read().volumes),

    async create({ name, zone, sizeGb, snapshot }, signal) {
      const madeFor = snapshot ? null : process.folded.environmentId;
      const disk = await order("create volume", signal, () => {
        const existing = disks.all().find((one) => one.name === name);
        if (existing) return existing;
        const source = disks.snapshots.get(snapshot);
        if (snapshot && (!source || disks.statusOf(source) !== "ready"))
          throw failure(`cannot restore ${snapshot}`, false);
        disks.willChange();
        const id = `vol${++disks.made}`;
        const contents = { folders: structuredClone(source?.folders ?? null), fileSystemGb: source?.sizeGb ?? 0 };
        cloud.volumes.set(id, {
          id,
          name,
          zone,
          sizeGb,
          machine: null,
          madeFor,
          source: snapshot,
          snapshotAt: -Infinity,
          ...contents,
        });
        log.push("create volume");
        return cloud.volumes.get(id);
      });
      await process.sleep(READ_LAG_MS, signal);
      return described(disk);
    },

    grow: (id, sizeGb, signal) =>
      order("grow volume", signal, () => {
        if (found(id).sizeGb >= sizeGb) return;
        disks.willChange();
        found(id).sizeGb = sizeGb;
        log.push("grow volume");
      }),

    remove: (id, signal) =>
      order("remove volume", signal, () => {
        if (!cloud.volumes.has(id)) return;
        if (found(id).machine !== null) throw new CutoverError("volume-held", `The volume ${id} is attached.`);
        disks.willChange();
        cloud.volumes.delete(id);
        log.push("remove volume");
        data.onRemoval(process, id);
      }),

    async send(change, { volume, machine }, signal) {
      simulation.promises.onSend(process);
      const fault = outages.of("volumes") && (await outages.meet("volumes", process, signal).catch((error) => error));
      signal.throwIfAborted();
      if (fault?.code === "cloud-unreachable") return { outcome: "unknown", reason: fault.message };
      if (fault) return { outcome: "refused", reason: fault.message, retryAfterMs: fault.transient ? 300 : null };
      return process.effect(`send ${change}`, () => send(change, volume, machine));
    },

    devices: async (volume) => [deviceOf(volume)],

    takeSnapshot: (volume, label, signal) =>
      order("take snapshot", signal, () => {
        const disk = found(volume);
        if (scheduler.now < disk.snapshotAt + disks.snapshotGapMs)
          throw new CutoverError("snapshot-too-soon", "The volume's last snapshot is too recent.");
        disk.snapshotAt = scheduler.now;
        const isSlow = simulation.chance("snapshotIsSlow") || failing.has("slow snapshot");
        const snapshot = {
          ...{ id: `snap${++disks.made}`, volume, zone: disk.zone, sizeGb: disk.sizeGb, ...label },
          createdAt: new Date(EPOCH + scheduler.now).toISOString(),
          folders: structuredClone(disk.folders),
          takenAt: scheduler.now,
          readyAt: scheduler.now + (isSlow ? 10_000 : scheduler.between(0, 200)),
          fails: simulation.chance("snapshotFails") || failing.has("snapshot fails later"),
        };
        disks.snapshots.set(snapshot.id, snapshot);
        log.push(`snapshot ${label.reason}`);
        return listed(snapshot);
      }),

    snapshots: (signal) => ask(signal, () => [...disks.snapshots.values()].reverse().map(listed)),

    removeSnapshot: (id, signal) =>
      order("remove snapshot", signal, () => {
        if (!disks.snapshots.delete(id)) return;
        log.push("remove snapshot");
        data.onRemoval(process, id);
      }),
  };
}
