// Random histories: commands that race, crash, pause and meet a faulty world, and then a calm in which all must converge.
import fc from "fast-check";
import { HOOK_NAMES } from "../../src/contracts/config.js";
import { befall, FLEET_MISHAPS, MISHAPS, STRIKES } from "./mishaps.js";
import { BALANCER_NOISES, QUERY, STEPS } from "./world/balancer.js";
import { LATEST_EFFECT_MS } from "./world/platform.js";
import { DOMAIN, HOLD, service, SSH, SSH_NOISES, withVolume } from "./world/remote.js";
import { BLIND, CUSTOM, hooks, NOISES, Simulation, stack } from "./world/simulation.js";
import { isFull } from "./world/volumes.js";

/** Past the lease, but short enough that a move sent on waking still lands within `switchDeadline` of the takeover. */
const LONGEST_PAUSE_MS = 6000;

/** Far more than the hosts' clocks differ by, and less than a standby is kept for. */
const SPARE_AGE_MS = 30 * 60_000;

const PLATFORMS = { "built-in": {}, custom: CUSTOM, blind: BLIND };

const ON_MACHINES = {
  nothing: {},
  ssh: { ...SSH, ...HOLD },
  service: { ...service(), ...HOLD },
  https: service({ domains: [DOMAIN] }),
  workerless: service({ workers: {} }),
  balanced: service(),
};

const CRITICAL_POINTS = [
  /^before move/,
  /^after move/,
  /^after create/,
  /^before destroy/,
  /^after record (proven|moved|failed)/,
  /^after record (proven|discarded|staged)/,
  /^after record stack-ready/,
  /^after record hook-finished/,
  /^after ssh (migrate|start workers|stop workers|hold)/,
  /^before ssh (migrate|start workers|shut down)/,
];

const version = fc.constantFrom(
  ...["v1", "v2", "v2", "v3", "v3", "dead", "sick", "stale", "shy", "shy", "fragile", "sick-breaking"],
);
const seldom = fc.constantFrom(false, false, false, false, false, true);
const named = (name: string, argument = fc.constant(undefined), options = {}) =>
  fc.record({ name: fc.constant(name), argument, options: fc.record(options) });

const command = fc.oneof(
  {
    weight: 12,
    arbitrary: named("deploy", version, {
      promote: seldom.map((stages) => !stages),
      replace: seldom,
      keepFailed: seldom,
      irreversible: seldom,
      order: fc.constantFrom(undefined, undefined, undefined, undefined, 1, 2, 3),
    }),
  },
  {
    weight: 4,
    arbitrary: named("rollback", fc.constantFrom(undefined, undefined, undefined, "v1", "v2"), {
      from: fc.constantFrom(...Array(8).fill(undefined), "v2", "v3"),
      currentConfig: seldom,
      keepFailed: seldom,
    }),
  },
  { weight: 2, arbitrary: named("promote") },
  { weight: 2, arbitrary: named("abort") },
  { weight: 2, arbitrary: named("canary", undefined, { rollback: fc.constant(true) }) },
  { weight: 2, arbitrary: fc.constantFrom("resume", "prune", "adopt", "status").chain((name) => named(name)) },
  {
    weight: 1,
    arbitrary: fc.oneof(
      named("destroy", undefined, { yes: fc.constant(true) }),
      named("lock", fc.constantFrom("acquire", "release"), { message: fc.constant("quiet hours") }),
      named("plan", version),
      named("pulumi", fc.constant("address")),
    ),
  },
);

const fault = fc.option(
  fc.record({
    kind: fc.constantFrom("kill", "kill", "kill", "pause", "signal"),
    at: fc.noBias(
      fc.oneof(fc.integer({ min: 0, max: 16 }), fc.integer({ min: 0, max: 70 }), fc.constantFrom(...CRITICAL_POINTS)),
    ),
    pauseMs: fc.integer({ min: 1500, max: LONGEST_PAUSE_MS }),
  }),
  { nil: undefined, freq: 4 },
);

const LOOKUPS = ["holder", "locate", "find", "logs"];

const outage = fc.option(
  fc.record({
    services: fc.oneof(
      fc.constantFrom(["store"], ["store"], ["move"], ["ssh"], LOOKUPS, [...LOOKUPS, "store"], [...LOOKUPS, "move"]),
      fc.subarray([...LOOKUPS, "move", "store", "ssh"], { minLength: 1 }),
    ),
    manner: fc.constantFrom("hangs", "hangs", "fails", "page", "denies", "slow", "stalls"),
    lastsMs: fc.oneof(...[1500, 12_000, 300_000].map((max) => fc.integer({ min: 50, max }))),
    delayMs: fc.oneof(...[300, 5000].map((max) => fc.integer({ min: 20, max }))),
    at: fc.constantFrom(
      /./,
      /^after record (fence|started)/,
      /^after record move-sent/,
      /^after move/,
      /^after move/,
      ...CRITICAL_POINTS,
    ),
    afterMs: fc.oneof(fc.constant(0), fc.integer({ min: 0, max: 1500 })),
  }),
  { nil: undefined, freq: 2 },
);

const turn = fc.record({
  command,
  fault,
  outage,
  host: fc.integer({ min: 0, max: 2 }),
  /** What happens to production, or to the config, first. */
  mishap: fc.constantFrom(...Array(26).fill(null), ...MISHAPS),
  /** The next turn starts this long after this one did, instead of after its end. */
  overlapMs: fc.option(fc.noBias(fc.integer({ min: 0, max: 3000 })), { freq: 2 }),
  queues: seldom,
  /** The same command again after a kill, itself perhaps killed. */
  retry: fc.option(fc.record({ fault }), { freq: 2 }),
});

export const history = fc.noBias(
  fc.record({
    seed: fc.noShrink(fc.integer()),
    start: fc.constantFrom("empty", "live", "replaced", "replaced", "replaced", "staged", "staged"),
    platform: fc.constantFrom("built-in", "built-in", "built-in", "built-in", "custom", "blind"),
    count: fc.constantFrom(1, 1, 1, 2),
    keepsOwnAddress: fc.boolean(),
    /** Shorter than going back takes, or longer. */
    leaseMs: fc.constantFrom(2000, 2000, 9000),
    keepsBlue: fc.boolean(),
    hasHooks: seldom,
    hasStacks: seldom,
    onMachines: fc.constantFrom(
      ...["nothing", "nothing", "nothing", "nothing", "ssh", "service", "service", "https", "workerless"],
    ),
    noises: fc.subarray(NOISES, { maxLength: 5 }),
    sshNoises: fc.subarray(SSH_NOISES, { maxLength: 3 }),
    turns: fc.array(turn, { minLength: 1, maxLength: 4 }),
  }),
);

const FLEET_POINTS = [
  /^after move/,
  /^after record (share-wanted|judged|promoted|rewrite-sent)/,
  /^after (attach|deregister|detach)/,
];

/** The same behind a balancer, with what only that has. */
export const fleetHistory = fc.noBias(
  fc
    .record({
      plan: history,
      balancer: fc.constantFrom("percent", "percent", "machines"),
      count: fc.constantFrom(1, 2, 3, 3),
      judging: fc.record({
        steps: fc.constantFrom(STEPS.none, STEPS.timed, STEPS.timed, STEPS.paused, STEPS.paused),
        maxErrorRate: fc.constantFrom(undefined, undefined, 0.02),
        analysis: fc.constantFrom([], [], [QUERY]),
        whenInconclusive: fc.constantFrom("pause", "pause", "continue", "fail"),
      }),
      noises: fc.subarray(BALANCER_NOISES, { maxLength: 3 }),
      twists: fc.array(
        fc.record({
          mishap: fc.constantFrom(...Array(26).fill(null), ...FLEET_MISHAPS),
          version: fc.constantFrom(...Array(6).fill(null), "flaky", "slow"),
          command: fc.constantFrom(...Array(8).fill(null), "promote", "promote", "abort"),
          full: seldom,
          at: fc.constantFrom(null, null, null, ...FLEET_POINTS),
        }),
        { minLength: 4, maxLength: 4 },
      ),
    })
    .map(({ plan, noises, twists, judging, ...fleet }) => ({
      ...{ ...plan, ...fleet, platform: "built-in", keepsOwnAddress: true, noises: [...plan.noises, ...noises] },
      judging: { ...judging, ...(fleet.balancer === "machines" && { maxErrorRate: undefined }) },
      onMachines: plan.onMachines === "service" ? "balanced" : "nothing",
      turns: plan.turns.map((one, index) => {
        const { mishap, version: other, command: name, full, at } = twists[index];
        const given = name && index > 0 ? { name, argument: undefined, options: {} } : one.command;
        const argument = given.name === "deploy" ? (other ?? given.argument) : given.argument;
        const fault = one.fault && { ...one.fault, at: at ?? one.fault.at };
        return { ...one, mishap, fault, command: { ...given, argument, options: { ...given.options, full } } };
      }),
    })),
);

/** Faults in what is done often must be rare, or no run would get anywhere. */
function rateOf(noise: string): number {
  if (noise.startsWith("store") || noise === "readFails") return 0.02;
  return /^((move|change)(?!Forbidden|IsPartial)|listIsStale|trafficLags|drainIsSlow|readIsStale|createIsLate|hookIsSlow|migrationIsSlow|tagMoves)/.test(
    noise,
  )
    ? 0.5
    : 0.12;
}

async function play(
  sim: Simulation,
  { command: { name, argument: given, options }, fault, outage, host, mishap, mishapAt, overlapMs, queues, retry },
): Promise<void> {
  const isAimed = mishapAt && mishap in STRIKES;
  if (!isAimed) await befall(sim, mishap);
  const snapshots = [...sim.disks.snapshots.keys()];
  const argument = given?.replace("newest", snapshots.at(-1)).replace("oldest", snapshots[0]);
  const launch = { ...options, lockWait: queues ? "20s" : undefined };
  const process = sim.start(name, argument, { ...launch, fault, outage, host });
  if (isAimed) process.triggers.push({ at: mishapAt, fire: () => STRIKES[mishap](sim) });
  if (overlapMs !== null) return sim.pass(overlapMs);
  await sim.finish(process);
  if (process.state === "killed" && retry)
    await sim.run(name, argument, { ...launch, fault: retry.fault, host: (host + 1) % 2 });
}

function must(holds: unknown, what: string): void {
  if (!holds) throw new Error(`No convergence: ${what}`);
}

/** What was adopted, or built from another copy of the store, is reported, and is for a person to delete. */
async function removeWhatIsLeftAlone(sim: Simulation, { live, standby, spare, leftovers }): Promise<boolean> {
  const inUse = [live, standby, spare].flatMap((release) => release?.machines.map(({ id }) => id) ?? []);
  const spared = [...sim.cloud.machines.values()].filter(
    ({ id, release }) => release !== null && (sim.promises.wasAdopted(id) || !sim.promises.wasIntended(release)),
  );
  for (const { id, release, environmentId } of spared) {
    const isReported = inUse.includes(id) || leftovers.some((one) => [id, release].includes(one.id));
    // Those of a store that was lost are named when `adopt` is asked for.
    must(isReported || environmentId !== sim.promises.state.environmentId, `${id} is left, unreported`);
    sim.cloud.delete(id);
  }
  return spared.length > 0;
}

/** A machine that is off or silent can neither stop its workers nor say what it holds, so a person is told to delete it. */
function removeWhatIsOff(sim: Simulation, { leftovers }): boolean {
  const isInTheWay = (release: string) =>
    leftovers.some(
      ({ id, reason }) => id === `${release}/workers` || (id === release && /could not be asked/.test(reason)),
    );
  const dead = [...sim.cloud.machines.values()].filter(
    ({ ailment, release, inside }) => (ailment === "dead" || inside.refusesSsh) && isInTheWay(release),
  );
  for (const { id } of dead) sim.cloud.delete(id);
  return dead.length > 0;
}

/** As the refusal, or the note on a machine that is kept, tells a person to. */
function nameScratch({ config }: Simulation) {
  return { ...config, service: config.service && { ...config.service, scratch: ["/tmp", "/app"] } };
}

/** Where several releases share the traffic, a person is told to give one of them everything first, and to choose among volumes. */
async function adopt(sim: Simulation): Promise<void> {
  const { error } = await sim.run("adopt");
  if (/several volumes/.test(error?.message)) {
    const [right = sim.disks.all()[0].id] = Object.values(sim.data.acknowledged).flatMap(({ volume }) => volume ?? []);
    for (const { id } of sim.disks.all()) if (id !== right) sim.data.setAside(id);
    return adopt(sim);
  }
  if (error?.code !== "split-traffic") return;
  const { balancer } = sim.cloud;
  balancer.set({ [Object.keys(balancer.read()).at(-1)]: 1 });
  sim.cloud.wasMovedByHand = true;
  await sim.pass(LATEST_EFFECT_MS);
  await sim.run("adopt");
}

async function deployWhole(sim: Simulation, version: string) {
  // A pause without data is for a person to end, so it is not asked for here.
  const result = await sim.run("deploy", version, { full: sim.config.whenInconclusive === "fail" });
  // A pause needs attention while a machine that is off keeps the live release's workers waiting.
  const goOn = ({ outcome, error, staged }) =>
    (["staged", "inconclusive"].includes(outcome) || (error?.code === "workers-not-running" && staged)) &&
    sim.run("promote", version, { full: true });
  const promoted = (await goOn(result)) || result;
  return (await goOn(promoted)) || promoted;
}

/** A person does as told about a machine that cutover may not shut down, or cannot ask. */
function clearTheWay({ cloud, disks, promises }: Simulation, { error }): boolean {
  const holder = cloud.machines.get(disks.all().find(({ machine }) => machine)?.machine);
  const isInJournal = promises.state?.releases.some(({ machines }) => machines.some(({ id }) => id === holder?.id));
  const isStrangers = holder && !promises.wasIntended(holder.release) && !isInJournal;
  const source = [...cloud.machines.values()].find(({ release }) =>
    new RegExp(`${release}\\) (does not answer|may still be running)`).test(error?.message),
  );
  if (error?.code === "volume-held" && isStrangers) disks.cutPower(holder);
  else if (source?.isLost) cloud.delete(source.id);
  else if (source?.whenOn) disks.powerOn(source);
  else return false;
  return true;
}

/** Where a command has left the app stopped, going back needs no new machine while the live release's is well. */
async function endOutage(sim: Simulation): Promise<void> {
  const { cloud, promises, scheduler } = sim;
  const { run, releases = [] } = promises.state ?? {};
  const live = releases.find(({ role }) => role === "live");
  const machine = cloud.machines.get(live?.machines[0]?.id);
  const isWell = machine?.ailment === null && !machine.inside.refusesSsh && live.proven;
  const isStopped = isWell && (cloud.isShut(cloud.machines.get(cloud.holder)) || !machine.inside.isServing);
  const isOneWay = releases.some(({ id, irreversible }) => id === run?.green && irreversible);
  if (!isStopped || isOneWay || run?.outcome || cloud.holder === null || cloud.wasMovedByHand || sim.wasRestored)
    return;
  const [name, argument] = !run ? ["resume"] : scheduler.random() < 0.5 ? ["abort"] : ["rollback", live.id];
  const { outcome, error } = await sim.run(name, argument);
  must(cloud.serving() === live.version, `${name} ended as ${outcome}, and the app is down: ${error?.message}`);
}

/** Each write has been checked against those before it, so one more shows that none is lost. */
function checkVolume({ cloud, config, data, disks }: Simulation, { volume }): void {
  const [disk, ...others] = disks.all();
  const { sizeGb, paths, keepSnapshots } = config.service.volume;
  must(others.length === 0, `leaked a volume: ${disks.all().map(({ id }) => id)}`);
  must(disk.id === volume.id && disk.machine === cloud.holder, `${disk.id} is on ${disk.machine}`);
  must(disk.fileSystemGb === sizeGb, `the file system has ${disk.fileSystemGb} GB`);
  must(
    paths.every((path) => data.acknowledged[path].volume === disk.id),
    "the app does not write to the volume",
  );
  // One more is spared after a failed deploy.
  const pruned = [...disks.snapshots.values()].filter(({ reason }) => reason !== "restore");
  must(pruned.length <= keepSnapshots + 1, `${pruned.length} snapshots have piled up`);
}

/** Once faults stop, one deploy and one prune leave exactly what the journal lists, and nothing else. */
async function converge(sim: Simulation): Promise<void> {
  await sim.until(() => sim.processes.every(({ state }) => state !== "running"));
  sim.noise = {};
  await sim.pass(LATEST_EFFECT_MS);
  sim.outages.end();
  if (sim.promises.state?.freeze) await sim.run("lock", "release");
  if (sim.cloud.balancer) sim.cloud.balancer.load = 4;
  if (sim.hasVolumes) await endOutage(sim);
  if (sim.disks.all().some(isFull)) await befall(sim, "the size grows");
  let result = await deployWhole(sim, "final");
  if (/has begun to delete the volume/.test(result.error?.message)) {
    await sim.run("destroy", undefined, { yes: true, deleteData: true });
    result = await deployWhole(sim, "final");
  }
  if (["drift", "foreign-machines", "foreign-volume"].includes(result.error?.code)) {
    await adopt(sim);
    result = await deployWhole(sim, "final");
  }
  sim.config = nameScratch(sim);
  if (result.error?.code === "data-on-machine") result = await deployWhole(sim, "final");
  // The hook would run before the silent machine is shut down for its volume.
  if (sim.hasVolumes && sim.config.hooks.migrate && result.error?.code === "migration-running") {
    await sim.run("prune");
    result = await deployWhole(sim, "final");
  }
  if (sim.hasVolumes && clearTheWay(sim, result)) result = await deployWhole(sim, "final");
  const isRaw =
    sim.promises.state?.volume &&
    (sim.wasRestored || sim.promises.state.volume.isUntried) &&
    /has no file system/.test(result.error?.message) &&
    sim.data.pathsOnVolume().length === 0;
  if (isRaw || /has no data that you need/.test(result.error?.message)) {
    sim.cloud.volumes.clear();
    await sim.run("adopt");
    // It was attached to the machine that was adopted, so it counts as one that has served.
    if (sim.promises.state.volume) await sim.run("destroy", undefined, { yes: true, deleteData: true });
    result = await deployWhole(sim, "final");
  }
  const awaitsPerson = result.error?.code === "workers-not-running" && result.live.version === "final";
  must(
    result.outcome === "deployed" || awaitsPerson,
    `the last deploy ended as ${result.outcome}: ${result.error?.message}`,
  );
  // For a backfill to end.
  if (result.leftovers.length > 0) await sim.pass(30_000);
  // A volume whose creation was cut off is looked for that long.
  if (result.leftovers.some(({ kind }) => kind === "volume")) {
    await sim.pass(70 * 60_000);
    result = await sim.run("prune");
  }
  const hasActed = [await removeWhatIsLeftAlone(sim, result), removeWhatIsOff(sim, result)].includes(true);
  must(hasActed || !awaitsPerson, `no workers run, and nothing is in their way: ${result.error?.message}`);
  if (hasActed) result = await sim.run("prune");
  if (result.leftovers.length > 0) {
    must(
      result.leftovers.every(({ reason }) => /^(Kept|Failed, and kept)/.test(reason)),
      `leftovers: ${JSON.stringify(result.leftovers)}`,
    );
    result = await sim.run("prune");
    if (removeWhatIsOff(sim, result)) result = await sim.run("prune");
  }
  must(result.leftovers.length === 0, `leftovers after a prune: ${JSON.stringify(result.leftovers)}`);
  must(sim.cloud.serving() === "final", `the address serves ${sim.cloud.serving()}`);
  if (sim.hasVolumes) checkVolume(sim, result);
  const working = [...new Set(sim.services.working())].join();
  const { workers = "none" } = sim.promises.state.releases.find(({ role }) => role === "live").service ?? {};
  must(working === (workers === "none" ? "" : "final") || sim.wasRestored, `workers run on ${working}`);
  const isSpareDue = sim.config.spare.isKept && !sim.config.hooks.beforeCreate;
  must(isSpareDue ? result.spare?.ready : !result.spare, `the spare is ${JSON.stringify(result.spare)}`);
  const listed = [result.live, result.standby, result.spare].flatMap(
    (release) => release?.machines.map(({ id }) => id) ?? [],
  );
  const leaked = [...sim.cloud.machines.values()].filter(({ id, release }) => release !== null && !listed.includes(id));
  must(leaked.length === 0, `leaked ${leaked.map(({ id }) => id)}`);
  const pools = [...(sim.cloud.balancer?.pools ?? [])].filter(
    ([, { machines }]) => !machines.some((id) => sim.promises.wasAdopted(id) || listed.includes(id)),
  );
  const wasPaused = sim.traced.some((line) => line.includes('"kind":"pause"'));
  must(
    pools.every(([name]) => name.startsWith("group-")) || sim.wasRestored || wasPaused,
    `stale pools ${pools.map(([name]) => name)}`,
  );
  const { state } = sim.promises;
  const known = [
    state.address.stack,
    ...[...state.shared, ...state.releases.flatMap(({ stacks }) => stacks)].map((record) => record.stack),
  ];
  // A paused owner can wake and create a stack that its successor has already removed. Its machine is found by tag.
  const stale = [...sim.cloud.stacks.keys()].filter((name) => !known.includes(name));
  must(stale.length === 0 || wasPaused || sim.wasRestored, `stale stacks ${stale}`);
}

const QUIET_TURN = { host: 0, mishap: null, overlapMs: null };

const preludes = new Map<string, Simulation>();

async function prelude(start: string, config, count: number, balancer, hasVolumes: boolean): Promise<Simulation> {
  const key = JSON.stringify([start, config, count, balancer, hasVolumes]);
  if (preludes.has(key)) return preludes.get(key);
  const sim = Object.assign(new Simulation({ config, balancer }), { count });
  sim.hasVolumes = hasVolumes;
  if (start !== "empty") await sim.deployed(...(start === "live" ? ["v1"] : ["v1", "v2"]));
  if (start === "staged") await sim.run("deploy", "v3", { promote: false });
  preludes.set(key, sim);
  return sim;
}

/**
 * Returns the finished simulation, or throws with its trace. `focus` makes some histories likelier: every history gets its
 * `noises` too, begins with its `turns`, and has its other fields in place of the random ones.
 */
export async function runHistory(plan, { noises: always = [], turns: first = [], ...fixed } = {}): Promise<Simulation> {
  const {
    seed,
    start,
    platform,
    count,
    keepsOwnAddress,
    leaseMs,
    keepsBlue,
    hasHooks,
    hasStacks,
    noises,
    turns,
    balancer,
    judging,
    spares,
    volume,
  } = {
    ...plan,
    ...fixed,
  };
  // A config can have no spare if it has a hook or a stack for each version before the machine.
  const early = spares ? [] : [stack("queue", "release")];
  const stacks = [stack("db", "shared"), ...early, stack("dns", "release", { afterMachine: true })];
  // Only the built-in clouds take a service.
  const onMachines = ON_MACHINES[platform === "built-in" ? (fixed.onMachines ?? plan.onMachines) : "nothing"];
  const { isThereFirst, snapshotGapMs = 0, sshFrom = [], ...settings } = volume ?? {};
  const config = {
    ...(isThereFirst ? withVolume(onMachines, settings) : onMachines),
    keepBlueMs: keepsBlue ? 3_600_000 : 0,
    hooks: hasHooks ? hooks(...HOOK_NAMES.filter((name) => !spares || name !== "beforeCreate")) : {},
    stacks: hasStacks ? stacks : [],
    ...(spares && { spare: { isKept: spares === "kept", maxAgeMs: SPARE_AGE_MS } }),
  };
  const sim = Object.assign(new Simulation({ seed, balancer, config: { ...config, ...judging, leaseMs } }), {
    count,
    keepsOwnAddress,
  });
  try {
    sim.continueFrom(await prelude(start, config, count, balancer, Boolean(volume)));
    sim.disks.snapshotGapMs = snapshotGapMs;
    if (volume && !isThereFirst) sim.config = withVolume(sim.config, settings);
    if (sshFrom.length > 0) sim.config = { ...sim.config, ssh: { ...sim.config.ssh, from: sshFrom } };
    sim.backup = sim.copyStore({ stacks: seed % 2 === 0 });
    sim.platform = PLATFORMS[platform];
    sim.noise = Object.fromEntries([...noises, ...plan.sshNoises, ...always].map((noise) => [noise, rateOf(noise)]));
    for (const one of [...first.map((given) => ({ ...QUIET_TURN, ...given })), ...turns]) await play(sim, one);
    await converge(sim);
    return sim;
  } catch (error) {
    throw new Error(`${error.message}\n${sim.traced.slice(-150).join("\n")}`, { cause: error });
  }
}
