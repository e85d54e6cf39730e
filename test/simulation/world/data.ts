// The app's data, and the promises about it. Each write is made on top of all that were acknowledged before it, or a
// promise is broken. So the number of a folder's last write stands for all that it holds.
import type { VolumeChange, VolumeLaunch } from "../../../src/contracts/volume.js";
import { LONGEST_WAIT_MS } from "../../../src/contracts/volume.js";
import type { CloudMachine } from "./cloud.js";
import type { Process } from "./process.js";
import type { Simulation } from "./simulation.js";
import type { Disk } from "./volumes.js";

/** Where the app writes, whether the volume has that path or not. */
export const PATHS = ["/data", "/files"];

export type Folders = Record<string, { last: number; isProvisional: boolean }>;

/** A path's last acknowledged write, and the volume or the machine that took it. */
type Acknowledged = { last: number; volume?: string; machine?: string };

const isOn = (machine: CloudMachine | undefined) => machine !== undefined && machine.ailment !== "dead";

export class Data {
  acknowledged: Record<string, Acknowledged> = {};
  writes = 0;
  /** The acknowledged writes that each restore has replaced. */
  private replaced: Record<string, Acknowledged>[] = [];
  /** The version that last ran on the volume. */
  private version: string | null = null;
  /** The open run was begun by `destroy --delete-data`. */
  private isDeleting = false;
  /** Since when the visitors at the address have waited at a gate. */
  waitingSince: number | null = null;
  longestWaitMs = 0;
  handovers = 0;

  constructor(private readonly simulation: Simulation) {}

  continueFrom({ acknowledged, writes, replaced, version }: Data): void {
    Object.assign(this, structuredClone({ acknowledged, writes, replaced, version }));
  }

  private must(holds: unknown, promise: string): void {
    this.simulation.promises.must(holds, `volume: ${promise}`);
  }

  private diskOf({ inside }: CloudMachine): Disk | undefined {
    return this.simulation.cloud.volumes.get(inside.volume?.mounted);
  }

  private kept(): [string, Acknowledged][] {
    return Object.entries(this.acknowledged).filter(([, { volume }]) => volume);
  }

  pathsOnVolume(): string[] {
    return this.kept().map(([path]) => path);
  }

  /** The paths at which the machine's app would not find every acknowledged write that the volume is to keep. */
  missingOn(machine: CloudMachine): string[] {
    const disk = this.diskOf(machine);
    return PATHS.filter((path) => {
      const known = this.acknowledged[path];
      if (!disk || !machine.inside.volume.paths.includes(path)) return known?.volume;
      return known && disk.folders[path]?.last !== known.last;
    });
  }

  /** A waiting visitor has not failed yet. */
  areVisitorsWaiting(): boolean {
    return this.waitingSince !== null && this.simulation.scheduler.now - this.waitingSince < LONGEST_WAIT_MS;
  }

  /** Called after every event, and within one wherever a machine has begun or ceased to write. */
  onChange(): void {
    const { cloud, scheduler, hasVolumes } = this.simulation;
    if (!hasVolumes) return;
    const holder = cloud.machines.get(cloud.holder);
    const isWaiting = isOn(holder) && holder.inside.volume?.visitors === "waiting";
    this.longestWaitMs = Math.max(this.longestWaitMs, scheduler.now - (this.waitingSince ?? Infinity));
    this.waitingSince = isWaiting ? (this.waitingSince ?? scheduler.now) : null;
    let writer: CloudMachine | undefined;
    for (const machine of cloud.machines.values()) {
      if (!this.isWriting(machine, machine === holder)) continue;
      this.must(!writer || this.kept().length === 0, `${writer?.id} and ${machine.id} both write`);
      writer = machine;
      this.write(machine);
    }
    this.forgetWhatNoVolumeKept(holder);
  }

  /** Nothing is promised about a machine's own disk once the machine is lost, or a person has sent the visitors elsewhere. */
  private forgetWhatNoVolumeKept(holder: CloudMachine | undefined): void {
    const { cloud, promises, wasRestored } = this.simulation;
    for (const path of PATHS) {
      const id = this.acknowledged[path]?.machine;
      if (!id) continue;
      const machine = cloud.machines.get(id);
      const isForeign = cloud.wasMovedByHand || wasRestored;
      const isLost = machine?.isLost || promises.wasClaimed(machine?.release) || (!holder && !this.isLive(machine));
      if (
        isLost ||
        (machine && this.isBeyondReach(machine)) ||
        (isForeign && (machine !== holder || this.isUnknownToHaveServed(machine)))
      )
        delete this.acknowledged[path];
    }
  }

  /** The store in use is a backup from before the machine got the volume. */
  private isUnknownToHaveServed(machine: CloudMachine | undefined): boolean {
    const { promises, wasRestored } = this.simulation;
    const release = promises.state?.releases.find(({ id }) => id === machine?.release);
    return wasRestored && release?.volume?.hasServed === false;
  }

  private isLive(machine: CloudMachine | undefined): boolean {
    return (
      this.simulation.promises.state?.releases.some(({ id, role }) => role === "live" && id === machine?.release) &&
      machine !== undefined
    );
  }

  /** cutover cannot log in there. It neither copies from such a machine nor destroys it. */
  private isBeyondReach({ id, release }: CloudMachine): boolean {
    const { promises } = this.simulation;
    return promises.wasAdopted(id) || !promises.wasIntended(release);
  }

  private isWriting(machine: CloudMachine, hasAddress: boolean): boolean {
    const { id, inside } = machine;
    if (!isOn(machine) || !inside.domains) return false;
    const { volume, isServing, workers } = inside;
    const { wasMovedByHand } = this.simulation.cloud;
    if (volume?.isRehearsing) {
      this.must(!hasAddress || wasMovedByHand, `visitors reached the rehearsal on ${id}`);
      this.must(!workers, `workers run in the rehearsal on ${id}`);
      return false;
    }
    if (volume) return volume.mounted !== null && (workers || (isServing && volume.visitors === "admitted"));
    if (this.isBeyondReach(machine) || this.simulation.promises.wasClaimed(machine.release)) return false;
    // A person has been told that the workers of a lost machine go on, and a backup of the store cannot know which have
    // been started since. They have never had the volume.
    const isWorking = workers && !machine.isLost && !this.simulation.wasRestored;
    return this.kept().length === 0
      ? hasAddress && isServing
      : isWorking || (hasAddress && isServing && !wasMovedByHand);
  }

  private write(machine: CloudMachine): void {
    const { id, inside } = machine;
    const disk = this.diskOf(machine);
    const missing = this.missingOn(machine);
    if (missing.length > 0) this.must(false, `${id} took a write, and lacks acknowledged ones at ${missing}`);
    for (const path of PATHS) {
      const last = ++this.writes;
      if (disk && inside.volume.paths.includes(path)) {
        if (disk.folders[path].isProvisional) this.must(false, `${id} took a write at ${path}, which is provisional`);
        disk.folders[path].last = last;
        this.acknowledged[path] = { last, volume: disk.id };
      } else {
        inside.files[path] = last;
        this.acknowledged[path] = { last, machine: id };
      }
    }
  }

  /** The app or a migration is about to run with whatever the machine has at the paths. */
  private onTouch(process: Process, machine: CloudMachine, what: string): void {
    const missing = this.missingOn(machine);
    this.must(missing.length === 0, `${what} was started on ${machine.id} without the data at ${missing}`);
    const disk = this.diskOf(machine);
    if (!disk) return;
    const { run } = process.folded;
    const isForward = run?.green === machine.release && run.command !== "rollback" && !run.options.restarts;
    if (isForward && this.version !== machine.version && this.kept().length > 0) {
      const isSaved = [...this.simulation.disks.snapshots.values()].some((one) => holdsAll(one.folders, this.kept()));
      this.must(isSaved, `${machine.version} touched the data before a snapshot of it`);
    }
    if (this.version !== machine.version) this.handovers++;
    this.version = machine.version;
  }

  onStartApp(process: Process, machine: CloudMachine): void {
    const { id, release, inside } = machine;
    this.must(!inside.volume?.isRehearsing, `the app was started again in the rehearsal on ${id}`);
    const { migration } = inside;
    const isUnfinished = migration?.wasCutShort || migration?.endsAt > this.simulation.scheduler.now;
    const isGreen = process.folded.run?.green === release;
    this.must(!isGreen || !isUnfinished, `${release} was started, although its migration had not ended`);
    this.onTouch(process, machine, "the app");
  }

  onMigration(process: Process, machine: CloudMachine, launch: VolumeLaunch | undefined): void {
    const disk = this.diskOf(machine);
    if (!launch && !machine.inside.volume && this.kept().length === 0) return;
    this.must(disk && launch, `a migration ran on ${machine.id}, which is rehearsing or has no volume`);
    if (!disk) return;
    this.onTouch(process, machine, "a migration");
    // What it makes of a provisional copy is dropped with that copy.
    for (const [path, known] of this.kept()) known.last = disk.folders[path].last = ++this.writes;
  }

  onSetUp(machine: CloudMachine, launch: VolumeLaunch | undefined): void {
    const { id } = machine;
    const lacking = this.kept().filter(([path]) => !launch?.paths.includes(path));
    // Without its store the journal cannot know the paths. The machine then refuses the mount, before any visitor.
    const isGuarded = this.simulation.wasRestored && launch !== undefined;
    this.must(
      lacking.length === 0 || isGuarded,
      `the app was started on ${id} with an empty folder at ${lacking[0]?.[0]}`,
    );
    // The machine refuses, which is the second guard. Only another copy of the store can have made that necessary.
    const isMisled = this.simulation.wasRestored || !launch?.rehearses;
    this.must(isMisled || !machine.inside.volume?.atBoot, `a rehearsal was to begin on ${id}, which has the volume`);
  }

  onStop({ id }: CloudMachine): void {
    for (const { passedWithData } of this.simulation.processes) passedWithData.delete(id);
  }

  onRound(process: Process, { id, inside }: CloudMachine, passed: boolean): void {
    if (passed && inside.volume.isRehearsing) inside.owesRehearsal = false;
    process.passedWithData[passed && inside.volume.mounted ? "add" : "delete"](id);
  }

  /** Visitors only wait at a shut gate, so the address may go there once the rehearsal has passed. */
  mayGetAddress({ inside }: CloudMachine): boolean {
    return inside.volume.visitors !== "admitted" && !inside.owesRehearsal;
  }

  onAdmission(process: Process, { id, inside }: CloudMachine): void {
    const { promises } = this.simulation;
    promises.must(
      inside.volume.visitors === "admitted" || process.passedWithData.has(id) || promises.hasBeenLive(id),
      `2: visitors were admitted to ${id}, which has neither just passed with the data nor been live`,
    );
  }

  /** Relayed visitors do not pass the gate of the machine that serves them. */
  onRelay({ id, inside }: Pick<CloudMachine, "id" | "inside">): void {
    this.must((inside.volume?.visitors ?? "admitted") === "admitted", `visitors were relayed past the gate of ${id}`);
  }

  /** A move cuts off whoever waits at the holder. So wherever both machines answer, this process has relayed them first. */
  onMove(process: Process, target: CloudMachine | undefined): void {
    const { cloud, noise, neverHadOutage, failing, wasRestored } = this.simulation;
    const holder = cloud.machines.get(cloud.holder);
    if (!target || holder === target || !isOn(holder) || !cloud.isShut(holder)) return;
    // A holder that cannot unmount has to be shut down, and its queue ends with it.
    const isNoisy = Object.keys(noise).some((name) => /^(ssh|reboots|read|moveIsLate|moveLoses|diskIsBusy)/.test(name));
    const isCalm = neverHadOutage && !isNoisy && failing.size === 0 && !wasRestored && !cloud.wasMovedByHand;
    if (!isCalm || this.isBeyondReach(holder) || holder.isLost || target.isLost || !process.wasAlone) return;
    const { visitors, relayedBy } = holder.inside.volume;
    this.must(
      visitors === "relayed" && relayedBy === process.pid,
      `the visitors who wait at ${holder.id} were cut off`,
    );
  }

  onCarryOver({ id, inside }: Pick<CloudMachine, "id" | "inside">): void {
    this.must(!inside.isServing && !inside.workers, `files were copied from ${id} while it could still write`);
  }

  /** The machine formats only what it sees empty. That is the second guard, and this checks the first. */
  onLeaveToFormat(process: Process, { id, madeFor, folders }: Disk): void {
    this.must(madeFor === process.folded.environmentId, `${id} might be formatted, and this journal did not make it`);
    const hasData = Object.values(folders ?? {}).some(({ isProvisional }) => !isProvisional);
    this.must(!hasData || this.simulation.wasRestored, `${id} might be formatted, and it has data`);
  }

  onSend(process: Process, change: VolumeChange, id: string): void {
    const { cloud, promises } = this.simulation;
    const machine = cloud.machines.get(id);
    if (!machine || change === "attach") return;
    const isOurs = promises.wasIntended(machine.release) || promises.wasAdopted(id);
    // A person who is told that a foreign machine has the volume shuts it down, so that the volume can leave it.
    const isGivenUp = change === "detach" && machine.ailment === "dead" && !machine.isHung;
    promises.must(isOurs || isGivenUp, `8: ${process.title} sent "${change}" for ${id}, which is not ours`);
  }

  onPowerOff(machine: CloudMachine): void {
    const hasVolume = this.simulation.disks.on(machine).length > 0;
    const isServing = this.simulation.cloud.holder === machine.id && this.simulation.cloud.serving() !== null;
    this.must(hasVolume || !isServing, `${machine.id} was powered off while it served without the volume`);
  }

  onDetach(disk: Disk, machine: CloudMachine): void {
    const isMounted = machine.isHung ? machine.hungWith === disk.id : this.diskOf(machine) === disk;
    this.must(!isMounted, `${disk.id} was detached from ${machine.id}, which runs and has it mounted`);
    if (this.diskOf(machine) === disk) machine.inside.volume.mounted = null;
  }

  onDelete({ id }: CloudMachine): void {
    const { disks } = this.simulation;
    const disk = disks.all().find(({ machine }) => machine === id);
    this.must(!disk, `${id} was deleted while it had ${disk?.id}`);
    const isAwaited = disks.inFlight.some(({ change, machine }) => change === "attach" && machine === id);
    this.must(!isAwaited, `${id} was deleted while an attach to it was in flight`);
  }

  onRecord(process: Process, entry): void {
    if (entry.type === "restore-ended" && entry.isSwapped) this.onRestore(process);
    if (entry.type !== "started") return;
    this.isDeleting = entry.run.command === "destroy" && process.options.deleteData;
  }

  /** From now on the snapshot's writes are the acknowledged ones. */
  private onRestore({ title }: Process): void {
    const { cloud, promises } = this.simulation;
    const disk = cloud.volumes.get(promises.state.volume.id);
    this.must(title === `snapshot restore ${disk.source}`, `${title} restored ${disk.source}`);
    this.replaced.push(Object.fromEntries(this.kept().filter(([, { volume }]) => cloud.volumes.has(volume))));
    for (const [path] of this.kept())
      this.acknowledged[path] = { last: disk.folders?.[path]?.last ?? 0, volume: disk.id };
  }

  /** A person takes cutover's tags off the volume, and so answers for what it holds. */
  setAside(id: string): void {
    this.simulation.cloud.volumes.delete(id);
    this.replaced = this.replaced.filter((writes) => Object.values(writes).every(({ volume }) => volume !== id));
  }

  /** A volume or a snapshot has been deleted. */
  onRemoval(process: Process, id: string): void {
    const { disks, cloud } = this.simulation;
    if (process.options.deleteData || (this.isDeleting && process.folded.run?.command === "destroy")) {
      for (const [path, { volume }] of this.kept()) if (!cloud.volumes.has(volume)) delete this.acknowledged[path];
      return void (this.replaced = []);
    }
    const ready = [...disks.snapshots.values()].filter((snapshot) => disks.statusOf(snapshot) === "ready");
    const isSafe = (writes) =>
      [...disks.all(), ...ready].some(({ folders }) => holdsAll(folders, Object.entries(writes)));
    const isInUse = this.kept().some(([, { volume }]) => volume === id);
    this.must(!isInUse, `${id} was deleted with acknowledged writes`);
    this.must(this.replaced.every(isSafe), `${id} was deleted, and with it the writes that a restore had replaced`);
  }

  onExit(process: Process): void {
    if (!this.simulation.hasVolumes) return;
    this.onReassurance(process);
    this.onOutageLeft(process);
  }

  /** A command that has stopped the app, or sent its visitors to a gate, says so if it leaves them there. */
  private onOutageLeft({ pid, title, result: { outcome, error }, wasAlone, startedAt, mayDriveRuns }: Process): void {
    const { cloud, promises } = this.simulation;
    const handsOver =
      (mayDriveRuns || title.startsWith("snapshot restore")) && promises.state?.run?.command !== "destroy";
    if (!wasAlone || !handsOver || !(this.waitingSince > startedAt) || cloud.wasMovedByHand) return;
    // Without the store it cannot know of a move that an earlier command has sent.
    if (promises.writer?.pid !== pid && error?.code.startsWith("store-")) return;
    const hasSaid = outcome === "attention" || /Production is down|may be failing/.test(error?.message);
    promises.must(hasSaid, `15: ${title} said ${outcome}, and not that it has left the app stopped`);
  }

  /** These outcomes tell a person that the volume is where it belongs. */
  private onReassurance({ title, result, wasAlone, options }: Process): void {
    const { cloud, wasRestored } = this.simulation;
    const isReassuring = ["deployed", "restored", "rejected", "rolled-back", "aborted"].includes(result.outcome);
    const holder = cloud.machines.get(cloud.holder);
    if (!isReassuring || !wasAlone || options.dryRun || !isOn(holder) || !holder.inside.volume) return;
    if (holder.release !== result.live?.id || cloud.wasMovedByHand || wasRestored) return;
    const { visitors, mounted } = holder.inside.volume;
    this.simulation.promises.must(
      visitors === "admitted" && mounted && holder.inside.isServing,
      `15: ${title} said ${result.outcome}, and ${holder.id} does not serve the data`,
    );
  }
}

function holdsAll(folders: Folders | null, writes: [string, Acknowledged][]): boolean {
  return writes.every(([path, { last }]) => folders?.[path]?.last === last);
}
