// The truth that the journal is checked against: machines, stacks, and who has the address.
import type { Balancer } from "./balancer.js";
import type { Scheduler } from "./scheduler.js";
import type { VolumeSetUp } from "./volume-calls.js";
import type { Disk } from "./volumes.js";

/** A version's name says how it behaves: "dead-3" exits at boot. Any other is good. */
export type Ailment = "dead" | "sick" | "shy" | "stale" | "fragile" | "picky";

export function ailmentOf(version: string): Ailment | null {
  return (/^(dead|sick|shy|stale|fragile|picky)/.exec(version)?.[1] as Ailment) ?? null;
}

/** In place of the version of a machine that no run has taken. */
export const SPARE = "spare";

export interface CloudMachine {
  id: string;
  environmentId: string | null;
  release: string | null;
  version: string;
  /** dead: exited. sick: fails everywhere. shy: fails through the address. stale: runs an old build. fragile: fails soon after it gets traffic. picky: fails with the volume's data. */
  ailment: Ailment | null;
  zone: string;
  /** It is dead for want of power, and would be like this again. */
  whenOn?: { ailment: Ailment | null };
  /** It is dead, and the cloud says that it runs. */
  isHung?: boolean;
  /** The volume that it had mounted when it hung. */
  hungWith?: string | null;
  /** A mishap has taken it, or its SSH, so that nothing can be copied from it. */
  isLost?: boolean;
  /** What it was built from. */
  inputs?: { size: string; token: string; key?: string };
  /** When it fell sick, having been well. */
  sickSince?: number;
  /** When it was created, if that was as a spare. */
  preparedAt?: number;
  hasOwnAddress: boolean;
  /** Only the balancer and SSH lead to its own port. */
  isPortClosed?: boolean;
  heldSince: number | null;
  /** What has been done on it over SSH. */
  inside: {
    /** False for a service that has not been started, or was shut down. */
    isServing: boolean;
    /** Its app has been started, and takes until then to answer. */
    listensAt?: number;
    bootedAt?: number;
    /** When the vendor's script ends, and the machine's own first upgrade. */
    vendorEndsAt?: number;
    upgradeEndsAt?: number;
    /** It accepts connections, and answers none. */
    isSilent?: boolean;
    /** Its app goes on, and sshd does not. */
    refusesSsh?: boolean;
    /** The names of the calls that have changed it. */
    changes?: string[];
    /** What it was told to pull as a spare. */
    stock?: object;
    hostKey?: "made" | "in use";
    claim?: { pid: number; last: number } | null;
    migration?: { endsAt: number; exitCode: number; wasCutShort?: boolean };
    workers?: boolean;
    /** Somebody has stopped its workers, or its Docker, behind cutover's back. */
    wasTamperedWith?: boolean;
    /** Database files that the app has made. */
    databases?: string[];
    /** A command of `exec` runs until then. */
    commandEndsAt?: number;
    domains?: string[];
    covered?: string[];
    /** New connections wait until then. `turn` is that of the last hold or lifting. */
    hold?: { until: number; turn: number };
    /** When keep-alive is off. */
    closing?: { since: number; until: number };
    /** When a visitor's long request ends. */
    requestEndsAt?: number;
    volume?: VolumeSetUp;
    /** It has yet to pass its checks on a scratch disk. */
    owesRehearsal?: boolean;
    /** By path: the last write that is in its containers, and on no volume. */
    files?: Record<string, number>;
  };
}

export const ADDRESS = "203.0.113.7";
/** In whatever an app or a hook prints or replies. */
export const APP_OUTPUT = "printed by the app";
export const READ_LAG_MS = 300;
/** Machines are made in each by turns, unless one is asked for. */
const ZONES = ["a", "b"];

export class Cloud {
  readonly machines = new Map<string, CloudMachine>();
  /** What Pulumi's state knows: each stack's machine ids. */
  readonly stacks = new Map<string, { machines: string[]; program: string; outputs: object }>();
  /** The machines that a mishap has taken and that are gone, as they last were. */
  readonly vanished = new Map<string, CloudMachine>();
  readonly volumes = new Map<string, Disk>();
  readonly movesInFlight: string[] = [];
  addressStack: string | null = null;
  holder: string | null = null;
  /** In place of `holder`. */
  balancer: Balancer | null = null;
  /** For stale reads. */
  private before = { holder: null, until: -Infinity };
  wasMovedByHand = false;
  created = 0;
  mostMachines = 0;

  constructor(private readonly scheduler: Scheduler) {}

  create(
    fields: Pick<CloudMachine, "environmentId" | "release" | "version" | "inputs">,
    isServing = true,
    zone = ZONES[this.created % ZONES.length],
  ): CloudMachine {
    const machine = {
      id: `m${++this.created}`,
      ailment: ailmentOf(fields.version),
      ...(fields.version === SPARE && { preparedAt: this.scheduler.now }),
      zone,
      hasOwnAddress: true,
      heldSince: null,
      inside: { isServing },
      ...fields,
    };
    this.machines.set(machine.id, machine);
    this.mostMachines = Math.max(this.mostMachines, this.machines.size);
    return machine;
  }

  delete(id: string): void {
    if (this.machines.get(id)?.isLost) this.vanished.set(id, this.machines.get(id));
    this.machines.delete(id);
    for (const volume of this.volumes.values()) if (volume.machine === id) volume.machine = null;
    if (this.holder === id) this.assign(null);
  }

  sicken(machine: CloudMachine): void {
    if (machine.whenOn) machine.whenOn.ailment = "sick";
    else Object.assign(machine, { ailment: "sick", sickSince: this.scheduler.now });
  }

  assign(id: string | null): void {
    if (this.holder === id) return;
    this.before = { holder: this.holder, until: this.scheduler.now + READ_LAG_MS };
    this.holder = id;
    if (id !== null) this.machines.get(id).heldSince ??= this.scheduler.now;
  }

  /** A person moves the address: to the given machine, or to a new one that they built. */
  moveByHand(id = this.create({ environmentId: null, release: null, version: "hand" }).id): void {
    this.wasMovedByHand = true;
    this.assign(id);
  }

  staleHolder(): string | null {
    return this.scheduler.now < this.before.until ? this.before.holder : this.holder;
  }

  /** The version that a machine answers with, or null if it fails. */
  answer(machine: CloudMachine | undefined, via: "machine" | "address"): string | null {
    if (!machine || machine.ailment === "dead" || machine.ailment === "sick") return null;
    if (machine.inside?.isServing === false || this.isStarting(machine)) return null;
    if (machine.ailment === "picky" && machine.inside.volume?.mounted) return null;
    if (machine.ailment === "shy" && via === "address") return null;
    const visitedSince = machine.inside?.volume ? machine.inside.volume.admittedAt : machine.heldSince;
    if (machine.ailment === "fragile" && this.scheduler.now > (visitedSince ?? Infinity) + 400) return null;
    return machine.ailment === "stale" ? "old-build" : machine.version;
  }

  isStarting(machine: CloudMachine | undefined): boolean {
    return machine?.inside?.listensAt > this.scheduler.now;
  }

  isHeld(machine: CloudMachine | undefined): boolean {
    return machine?.inside?.hold?.until > this.scheduler.now;
  }

  /** Only cutover's own checks get past its proxy. */
  isShut(machine: CloudMachine | undefined): boolean {
    return (machine?.inside?.volume?.visitors ?? "admitted") !== "admitted";
  }

  /** The machines that get traffic. */
  receivers(): string[] {
    return this.balancer?.receivers() ?? (this.holder === null ? [] : [this.holder]);
  }

  /** What every visitor gets. */
  serving(): string | null {
    const receivers = this.receivers().map((id) => this.machines.get(id));
    const [first = null, ...others] = receivers
      .filter((one) => one?.ailment !== "dead")
      .map((one) => (this.isShut(one) ? null : this.answer(one, "address")));
    return others.every((version) => version === first) ? first : null;
  }
}
