// What happens to production, the config or the store between two commands.
import { secret } from "../../src/system/secrets.js";
import { READ_LAG_MS, type CloudMachine } from "./world/cloud.js";
import { PATHS } from "./world/data.js";
import { withVolume } from "./world/remote.js";
import { BLIND, hooks, httpCheck, type Simulation } from "./world/simulation.js";

const withRole = (sim: Simulation, role: string) =>
  sim.promises.state?.releases.find((release) => release.role === role && !release.adopted);

/** Nothing is promised about what a person does at the very moment that cutover acts. */
const isAtRest = ({ processes, cloud }: Simulation) =>
  processes.every(({ state }) => state !== "running") &&
  cloud.movesInFlight.length === 0 &&
  !cloud.balancer?.inFlight.length;

/** The machines of a live release that runs a service. */
function liveService(sim: Simulation) {
  const live = withRole(sim, "live");
  return live?.service && isAtRest(sim) ? live.machines.flatMap(({ id }) => sim.cloud.machines.get(id) ?? []) : [];
}

/** Without a holder to read, nothing is promised about an address that has moved behind the journal's back. */
const canSeeHolder = (sim: Simulation) => sim.platform !== BLIND && sim.cloud.addressStack !== null;

const EFFECTS: Record<string, (sim: Simulation) => void> = {
  "holder sickens"({ cloud, promises }) {
    if (cloud.holder && !cloud.movesInFlight.length && !promises.state?.run)
      cloud.sicken(cloud.machines.get(cloud.holder));
  },
  "the app makes a database"(sim) {
    const [machine] = liveService(sim);
    const hasRun = machine && (!machine.inside.volume || machine.inside.volume.admittedAt !== undefined);
    if (hasRun) machine.inside.databases = ["/tmp/cache.db", "/app/shop.db"];
  },
  "a backfill begins"(sim) {
    const [machine] = liveService(sim);
    if (machine) machine.inside.commandEndsAt = sim.scheduler.now + 30_000;
  },
  "a person stops the workers"(sim) {
    for (const { inside } of liveService(sim)) Object.assign(inside, { workers: false, wasTamperedWith: true });
  },
  "moved by hand"(sim) {
    if (canSeeHolder(sim)) sim.cloud.moveByHand();
  },
  "moved by hand to the newest machine"(sim) {
    const newest = [...sim.cloud.machines.values()].at(-1);
    if (newest?.ailment === null && canSeeHolder(sim) && isAtRest(sim)) sim.cloud.moveByHand(newest.id);
  },
  unassigned(sim) {
    if (sim.platform !== BLIND) sim.cloud.assign(null);
  },
  "standby vanishes"(sim) {
    const machine = sim.cloud.machines.get(withRole(sim, "standby")?.machines[0].id);
    if (!machine) return;
    machine.isLost = true;
    sim.data.onChange();
    sim.cloud.delete(machine.id);
  },
  "a machine without the address dies"(sim) {
    const { cloud, count } = sim;
    const release = (sim.scheduler.random() < 0.4 && withRole(sim, "standby")) || withRole(sim, "live");
    const idle = release?.machines.map(({ id }) => cloud.machines.get(id)).find((one) => one?.id !== cloud.holder);
    if (idle && count > 1 && isAtRest(sim)) idle.ailment = "dead";
  },
  "inputs change"(sim) {
    sim.inputs = { ...sim.inputs, size: `${sim.inputs.size}+` };
  },
  "checks change"(sim) {
    const key = secret(`the key of check ${sim.processes.length}`);
    sim.inputs = { ...sim.inputs, key, size: `${sim.inputs.size}+` };
    const checks = [httpCheck("version"), httpCheck(`private${sim.processes.length}`, { headers: { key } })];
    sim.config = { ...sim.config, checks };
  },
  "the store is backed up"(sim) {
    sim.backup = sim.copyStore({ stacks: Boolean(sim.backup.stacks) });
  },
  "the other copy of the store is used"(sim) {
    const [theirs, ours] = [sim.backup.known.state, sim.promises.state];
    // An address that one copy has released is gone for the other too, which no command can mend.
    const isSameAddress = [theirs, ours].every((one) => one?.address?.stack === sim.cloud.addressStack);
    // The volume has served at a path, and the address has yet to leave a release from before that. A copy that does not
    // know of the path finds two sets of data then. It overwrites neither, and only a person can choose.
    const { domains, volume } = sim.cloud.machines.get(sim.cloud.holder)?.inside ?? {};
    const isUnknown = (path: string) => !theirs?.volume?.paths.includes(path) && !volume?.paths.includes(path);
    const isForked = domains && sim.data.pathsOnVolume().some(isUnknown);
    if (canSeeHolder(sim) && isAtRest(sim) && isSameAddress && !isForked) sim.backup = sim.useStore(sim.backup);
  },
};

/** They need a balancer. */
const FLEET_EFFECTS: Record<string, (sim: Simulation) => void> = {
  "a person edits the weights"(sim) {
    const { cloud, scheduler } = sim;
    const { balancer } = cloud;
    const isWell = (id: string) => cloud.machines.get(id)?.ailment === null && cloud.machines.get(id).inside.isServing;
    const keys =
      balancer.kind === "percent"
        ? [...balancer.pools].flatMap(([name, pool]) =>
            pool.drainedAt === undefined && pool.machines.every(isWell) ? name : [],
          )
        : [...cloud.machines.keys()].filter(isWell);
    const chosen = keys.filter(() => scheduler.random() < 0.7);
    if (!isAtRest(sim) || !canSeeHolder(sim) || chosen.length === 0) return;
    cloud.wasMovedByHand = true;
    balancer.set(
      Object.fromEntries(chosen.map((key) => [key, balancer.kind === "percent" ? scheduler.between(1, 9) : 1])),
    );
  },
  "a person adds a server of their own"(sim) {
    const { cloud } = sim;
    if (!isAtRest(sim) || !canSeeHolder(sim)) return;
    const { id } = cloud.create({ environmentId: null, release: null, version: "hand" });
    const key = cloud.balancer.kind === "percent" ? `group-${id}` : id;
    if (key !== id) cloud.balancer.pools.set(key, { machines: [id], marks: [] });
    cloud.wasMovedByHand = true;
    cloud.balancer.set({ ...(sim.scheduler.random() < 0.5 && cloud.balancer.weights), [key]: key === id ? 1 : 50 });
  },
  "one live machine dies"(sim) {
    const [first, second] = withRole(sim, "live")?.machines.map(({ id }) => sim.cloud.machines.get(id)) ?? [];
    if (first && second && isAtRest(sim)) second.ailment = "dead";
  },
  "the live release sickens"(sim) {
    const machines = withRole(sim, "live")?.machines.flatMap(({ id }) => sim.cloud.machines.get(id) ?? []) ?? [];
    if (isAtRest(sim) && !sim.promises.state?.run) for (const machine of machines) sim.cloud.sicken(machine);
  },
  "the visitors leave"({ cloud: { balancer } }) {
    balancer.countVisitors();
    balancer.load = 0;
  },
  "count changes"(sim) {
    sim.count = (sim.count % 3) + 1;
    sim.inputs = { ...sim.inputs, size: `${sim.inputs.size}+` };
  },
};

/** It strikes at some moment of the commands that follow. */
const soon = (manner: Parameters<Simulation["spares"]["strike"]>[0]) => (sim: Simulation) =>
  sim.scheduler.after(sim.scheduler.between(-400, 600), () => sim.spares.strike(manner));

const age = (share: number) => (sim: Simulation) => isAtRest(sim) && sim.pass(share * sim.config.spare.maxAgeMs);

/** They need a service. */
const SPARE_EFFECTS: Record<string, (sim: Simulation) => unknown> = {
  "the spare dies": soon("dies"),
  "the spare vanishes": soon("vanishes"),
  "the spare falls silent": soon("falls silent"),
  "the spare grows old": age(0.95),
  "the spare expires": age(1.5),
  "the live tag moves"(sim) {
    sim.services.tags.set(`shop:${withRole(sim, "live")?.version}`, `sha256:pushed-at-${sim.scheduler.now}`);
  },
  "a hook before the machine comes or goes"(sim) {
    const { beforeCreate, ...others } = sim.config.hooks;
    sim.config = { ...sim.config, hooks: { ...others, ...(!beforeCreate && hooks("beforeCreate")) } };
  },
};

const MACHINE_FAULTS: Record<string, (sim: Simulation, machine: CloudMachine) => void> = {
  reboots(sim, machine) {
    sim.disks.cutPower(machine);
    sim.disks.powerOn(machine);
  },
  "loses power": (sim, machine) => sim.disks.cutPower(machine),
  hangs: (sim, machine) => sim.disks.cutPower(machine, { isHung: true }),
  "loses SSH": (_, { inside }) => void (inside.refusesSsh = true),
  vanishes: (sim, { id }) => sim.cloud.delete(id),
};

const VICTIMS: Record<string, (sim: Simulation) => string | undefined> = {
  "the volume's machine": ({ disks }) => disks.all().find(({ machine }) => machine)?.machine,
  "the live machine": (sim) => withRole(sim, "live")?.machines[0].id,
  "the newest machine": ({ cloud }) => [...cloud.machines.values()].findLast(({ inside }) => inside.domains)?.id,
};

/** They need a volume, and may strike in the middle of a command. */
export const STRIKES: Record<string, (sim: Simulation) => void> = Object.fromEntries(
  Object.entries(VICTIMS).flatMap(([victim, find]) =>
    Object.entries(MACHINE_FAULTS).map(([fault, strike]) => [
      `${victim} ${fault}`,
      (sim: Simulation) => {
        const machine = sim.cloud.machines.get(find(sim));
        if (!machine || machine.ailment === "dead") return;
        sim.trace(`${machine.id} ${fault}`);
        machine.isLost ||= fault !== "reboots";
        sim.data.onChange();
        strike(sim, machine);
      },
    ]),
  ),
);

const VOLUME_EFFECTS: Record<string, (sim: Simulation) => void> = {
  "a path is added": (sim) => void (sim.config = withVolume(sim.config, { paths: PATHS })),
  "the size grows": (sim) =>
    void (sim.config = withVolume(sim.config, { sizeGb: sim.config.service.volume.sizeGb + 5 })),
  "the volume fills up"({ disks }) {
    for (const disk of disks.all()) if (disk.machine && disk.folders) disk.usedGb = disk.fileSystemGb;
  },
  /** Each still believes what it believed when it was lost, such as that it has the volume. */
  "lost machines come back"(sim) {
    if (!isAtRest(sim) || sim.disks.inFlight.length > 0) return;
    for (const machine of sim.cloud.machines.values()) {
      machine.inside.refusesSsh = machine.isHung = false;
      sim.disks.powerOn(machine);
    }
  },
  "the store is lost"(sim) {
    if (isAtRest(sim) && sim.disks.inFlight.length === 0) sim.loseStore();
  },
};

export const VOLUME_MISHAPS = [
  ...Object.keys(STRIKES),
  ...["a path is added", "a path is added", "a path is added", "the size grows", "the size grows"],
  ...["the volume fills up", "lost machines come back", "lost machines come back", "lost machines come back"],
  ...["the store is lost", "the store is backed up", "the other copy of the store is used"],
];

export const SPARE_MISHAPS = [
  ...Object.keys(SPARE_EFFECTS),
  ...["inputs change", "inputs change", "the store is backed up", "the other copy of the store is used"],
];

export const FLEET_MISHAPS = [
  ...Object.keys(FLEET_EFFECTS),
  ...["a person edits the weights", "inputs change", "checks change", "standby vanishes"],
  ...["one live machine dies", "a backfill begins", "a person stops the workers"],
  ...["the store is backed up", "the other copy of the store is used"],
];

const COMMON = [
  "holder sickens",
  "checks change",
  "the other copy of the store is used",
  "a machine without the address dies",
];

export const MISHAPS = [...Object.keys(EFFECTS), ...COMMON, "holder sickens", "the other copy of the store is used"];

export async function befall(sim: Simulation, mishap: string | null): Promise<void> {
  if (mishap === null) return;
  sim.trace(mishap);
  if (mishap in SPARE_EFFECTS) return void (await SPARE_EFFECTS[mishap](sim));
  (EFFECTS[mishap] ?? FLEET_EFFECTS[mishap] ?? VOLUME_EFFECTS[mishap] ?? STRIKES[mishap])(sim);
  // Until a read of the holder shows where the address is, nothing can protect a machine of ours that has just got it.
  if (/newest machine|other copy|store is lost|come back|a person/.test(mishap)) await sim.pass(READ_LAG_MS);
}
