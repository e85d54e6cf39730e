// The machine's side of the volume: the mount, the app that needs it, and the gate at which visitors wait.
import { CutoverError, OutsideFault } from "../../../src/contracts/errors.js";
import type { CutShort, Host } from "../../../src/contracts/remote.js";
import type { VolumeCalls, VolumeLaunch } from "../../../src/contracts/volume.js";
import type { CloudMachine } from "./cloud.js";
import type { Process } from "./process.js";
import type { Simulation } from "./simulation.js";
import { deviceOf, isFull } from "./volumes.js";

export type Call = <T>(name: string, host: Host, signal: AbortSignal, act: (machine: CloudMachine) => T) => Promise<T>;

/** What a machine has whose containers were made for a volume. */
export interface VolumeSetUp {
  paths: string[];
  isRehearsing: boolean;
  /** The id of the volume. */
  mounted: string | null;
  /** What a boot would mount, and whether it would then start the app. */
  atBoot: { devices: string[]; startsApp: boolean } | null;
  visitors: "admitted" | "waiting" | "relayed" | "turned away";
  /** The process whose SSH connections carry the relay. */
  relayedBy?: number;
  /** When visitors were first admitted to the data. */
  admittedAt?: number;
}

/** Longer than the pause before a machine is first inspected. */
const SLOW_START_MS = 1500;

const failed = (what: string) => new OutsideFault("volume-failed", what);

export const VOLUME_FULL = {
  code: "disk-full",
  message: "the volume is full",
  hint: "Grow it.",
  lastLines: "",
  isOutside: true,
};

export function mountIfWanted({ disks }: Simulation, machine: CloudMachine): void {
  const { inside } = machine;
  if (!inside.volume?.atBoot || inside.volume.mounted) return;
  const { devices, startsApp } = inside.volume.atBoot;
  inside.volume.mounted = disks.on(machine).find((disk) => devices.includes(deviceOf(disk)))?.id ?? null;
  inside.isServing = startsApp && inside.volume.mounted !== null;
}

/** Without the volume, no container starts that has its paths. */
export function boot(simulation: Simulation, machine: CloudMachine): void {
  const { inside } = machine;
  inside.bootedAt = simulation.scheduler.now;
  if (inside.volume?.atBoot) {
    inside.volume.mounted = null;
    mountIfWanted(simulation, machine);
    inside.workers &&= inside.volume.mounted !== null;
  }
  simulation.data.onChange();
}

/** `start` has made the containers anew, so whatever the old ones held is gone. */
export function setUp(simulation: Simulation, machine: CloudMachine, launch: VolumeLaunch | undefined): void {
  const { inside } = machine;
  simulation.data.onSetUp(machine, launch);
  if (launch?.rehearses && inside.volume?.atBoot)
    throw failed("its machine has the volume, so its app must not start on a scratch disk");
  Object.assign(inside, { files: {}, isServing: launch?.rehearses ?? true });
  if (!launch) return void delete inside.volume;
  inside.volume = {
    ...{ paths: launch.paths, isRehearsing: launch.rehearses, mounted: null, atBoot: null },
    visitors: launch.rehearses ? "admitted" : "waiting",
  };
  if (launch.rehearses) simulation.log.push(`rehearse ${machine.version}`);
}

/** A container that has the volume's paths refuses to start without it. */
export function needVolume({ inside }: CloudMachine): void {
  if (inside.volume && !inside.volume.mounted && !inside.volume.isRehearsing) throw failed("the volume is not mounted");
}

export function volumeCalls(
  simulation: Simulation,
  process: Process,
  { call, change, stop }: { call: Call; change: Call; stop: (machine: CloudMachine) => CutShort[] },
): VolumeCalls {
  const { cloud, disks, data, failing, log } = simulation;

  /** A change that is in the log, and that a test can make fail by the same words. */
  const logged: Call = (name, host, signal, act) =>
    change(name, host, signal, (machine) => {
      log.push(`${name} ${machine.version}`);
      if (failing.has(`${name} ${machine.version}`)) throw failed(`${name} failed on its machine`);
      return act(machine);
    });

  function mountedOn({ inside }: CloudMachine) {
    if (!inside.volume?.mounted) throw failed("the volume is not mounted");
    return cloud.volumes.get(inside.volume.mounted);
  }

  function gateOf({ inside }: CloudMachine) {
    if (!inside.volume) throw failed("its proxy has no gate");
    return inside.volume;
  }

  return {
    letGo: (host, signal) =>
      logged("let go", host, signal, (machine) => {
        const { volume } = machine.inside;
        const cut = stop(machine);
        machine.inside.commandEndsAt = 0;
        data.onStop(machine);
        if (!volume) return cut;
        volume.visitors = "waiting";
        volume.atBoot = null;
        if (volume.mounted && (simulation.chance("diskIsBusy") || failing.has(`unmount ${machine.version}`)))
          throw failed("the volume is busy");
        Object.assign(volume, { isRehearsing: false, mounted: null });
        return cut;
      }),

    whyNotReady: (host, signal) =>
      call("ask if ready", host, signal, ({ version, inside }) =>
        !inside.domains || failing.has(`proxy ${version}`) ? "its proxy is not running" : null,
      ),

    async mountVolume(host, { devices, mayFormat, paths }, signal) {
      // The machine waits for the device.
      while (disks.all().some(({ machine, isAttaching }) => isAttaching && machine === host.machine))
        await process.sleep(100, signal);
      await logged("mount", host, signal, (machine) => {
        const volume = gateOf(machine);
        const disk = disks.on(machine).find((one) => devices.includes(deviceOf(one)));
        if (!disk) throw failed("the volume's device did not appear");
        if (volume.isRehearsing || (volume.mounted ?? disk.id) !== disk.id) throw failed("another disk is mounted");
        if (mayFormat) data.onLeaveToFormat(process, disk);
        if (simulation.chance("mountFails")) throw failed("the volume could not be mounted");
        if (!disk.folders && !mayFormat) throw failed("the volume has no file system");
        if (!disk.folders) log.push("format");
        disk.folders ??= {};
        disk.fileSystemGb = disk.sizeGb;
        const lacking = paths.find(
          (path) => !volume.paths.includes(path) && disk.folders[path]?.isProvisional === false,
        );
        if (lacking) throw failed(`its containers were made without ${lacking}, at which the volume has data`);
        const unlisted = Object.keys(disk.folders).find(
          (path) => !paths.includes(path) && !volume.paths.includes(path) && !disk.folders[path].isProvisional,
        );
        if (unlisted && volume.admittedAt === undefined)
          throw new CutoverError("volume-refused", `the volume has data at ${unlisted}, which is not listed`);
        if (isFull(disk) && volume.paths.some((path) => !disk.folders[path]))
          throw new OutsideFault(VOLUME_FULL.code, VOLUME_FULL.message);
        for (const path of volume.paths) disk.folders[path] ??= { last: 0, isProvisional: true };
        Object.assign(volume, { mounted: disk.id, atBoot: { devices, startsApp: volume.atBoot?.startsApp ?? false } });
      });
    },

    growFileSystem: (host, sizeGb, signal) =>
      logged("grow file system", host, signal, (machine) => {
        const disk = mountedOn(machine);
        if (disk.sizeGb < sizeGb) throw failed("the device has not grown");
        disk.fileSystemGb = disk.sizeGb;
      }),

    async carryOver(from, to, paths, signal) {
      const source = await call("read files", from, signal, ({ id, inside }) => ({ id, inside: { ...inside } }));
      const files = { ...source.inside.files };
      data.onCarryOver(source);
      await logged("carry over to", to, signal, (machine) => {
        const { folders } = mountedOn(machine);
        const taken = paths.find((path) => folders[path]?.isProvisional === false && path in files);
        if (taken) throw new CutoverError("volume-refused", `the volume has other data at ${taken}`);
        for (const path of paths)
          if (folders[path]?.isProvisional !== false) folders[path] = { last: files[path] ?? 0, isProvisional: true };
      });
    },

    startApp: (host, signal) =>
      logged("start app", host, signal, (machine) => {
        const { inside } = machine;
        if (!inside.domains) throw failed("the app has no container");
        needVolume(machine);
        if (!inside.isServing) data.onStartApp(process, machine);
        if (!inside.isServing && failing.has(`slow app ${machine.version}`))
          inside.listensAt = simulation.scheduler.now + SLOW_START_MS;
        inside.isServing = true;
        if (inside.volume?.atBoot) inside.volume.atBoot.startsApp = true;
      }),

    admitVisitors: (host, signal) =>
      logged("admit", host, signal, (machine) => {
        const { volume } = machine.inside;
        if (!volume) return;
        data.onAdmission(process, machine);
        volume.visitors = "admitted";
        volume.admittedAt ??= simulation.scheduler.now;
        for (const path of volume.mounted ? volume.paths : []) mountedOn(machine).folders[path].isProvisional = false;
      }),

    async relayVisitors(from, to, signal) {
      // A connection that comes up after its call has failed is closed again.
      data.onRelay(await call("open relay", to, signal, ({ id, inside }) => ({ id, inside: structuredClone(inside) })));
      await logged(
        "relay from",
        from,
        signal,
        (machine) => void Object.assign(gateOf(machine), { visitors: "relayed", relayedBy: process.pid }),
      );
    },

    turnVisitorsAway: (host, signal) =>
      logged("turn away", host, signal, ({ inside }) => {
        if (inside.volume) inside.volume.visitors = "turned away";
      }),

    flush: (host, signal) =>
      call("flush", host, signal, (machine) => {
        mountedOn(machine);
        log.push(`flush ${machine.version}`);
      }),
  };
}
