// The promises about what runs on the machines.
import { EXIT_CODES } from "../../../src/contracts/results.js";
import type { CloudMachine } from "./cloud.js";
import type { Process } from "./process.js";
import type { Simulation } from "./simulation.js";

/** The commands that act on production, or say how it stands. */
const ANSWERABLE = [
  "deploy",
  "restart",
  "promote",
  "rollback",
  "abort",
  "resume",
  "prune",
  "adopt",
  "canary",
  "status",
];

const OUTSIDE_FAULTS = ["docker-failed", "disk-full", "pull-failed"];

export class Services {
  /** By image: the digest that a person has pushed under its name. */
  readonly tags = new Map<string, string>();
  /** The highest `--order` whose migration has begun, since the last destroy. */
  migratedOrder = -1;
  /** The image that each release was started from. */
  readonly digests = new Map<string, string>();
  /** In place of what every machine's containers have printed. */
  logs: string | undefined;

  /** The versions whose migration has exited with an error. */
  readonly unfit = new Set<string>();

  constructor(private readonly simulation: Simulation) {}

  /** A store that was restored does not know what the other copy has started. */
  private must(holds: unknown, promise: string): void {
    this.simulation.promises.must(holds || this.simulation.wasRestored, promise);
  }

  private machines(): CloudMachine[] {
    return [...this.simulation.cloud.machines.values()].filter(({ ailment }) => ailment !== "dead");
  }

  /** The versions of the machines whose workers run. */
  working(): string[] {
    return this.machines().flatMap(({ inside, version }) => (inside.workers ? version : []));
  }

  onWorkers({ release }: CloudMachine): void {
    const other = this.machines().find((machine) => machine.inside.workers && machine.release !== release);
    this.must(!other, `13: the workers of ${release} were started beside those of ${other?.release}`);
  }

  onMigration(process: Process, { release, version, inside }: CloudMachine): void {
    const other = this.machines().find(({ inside }) => inside.migration?.endsAt > this.simulation.scheduler.now);
    this.must(!other, `13: the migration of ${release} began beside that of ${other?.release}`);
    const isRepeat = this.machines().some((machine) => machine.release === release && machine.inside.migration);
    this.must(!isRepeat, `13: ${release} was migrated twice`);
    const { run } = process.folded;
    this.must(run?.green !== release || run.command !== "rollback", "13: a rollback migrated");
    this.must(run?.green !== release || !run.options.restarts, "restart: it migrated");
    process.migrated.add(release);
    const { order } = (run?.green === release && run.options) || {};
    this.must(!(order < this.migratedOrder), `13: order ${order} migrated on top of order ${this.migratedOrder}`);
    this.migratedOrder = Math.max(this.migratedOrder, order ?? -1);
    // With a volume, the address has left the live release before the migration.
    const isInUse = ({ id }: CloudMachine) =>
      this.simulation.cloud.receivers().includes(id) || (inside.volume && this.simulation.promises.hasBeenLive(id));
    // No other release can run on the schema that such a version makes.
    if (version.endsWith("breaking"))
      for (const other of this.machines().filter((one) => one.release !== release && isInUse(one)))
        this.simulation.cloud.sicken(other);
  }

  /** One that does not answer may go where the live release's workers wait for it. */
  onDelete(process: Process, { id, release, inside, heldSince }: CloudMachine): void {
    const { promises, scheduler } = this.simulation;
    const record = process.folded.releases.find((one) => one.id === release);
    if (promises.wasClaimed(release) || !record?.service) return;
    const { workers, isCleared } = record.service;
    const told = process.asked.get(id);
    // So may one whose workers have stopped only because it has lost the volume.
    const keepsDataElsewhere = ["running", "unsure"].includes(workers) || (inside.volume && workers === "stopped");
    if (!told && (keepsDataElsewhere || isCleared)) return;
    const mayGo = [...(process.config.service?.scratch ?? []), ...this.simulation.data.pathsOnVolume()];
    const isScratch = (path: string) => mayGo.some((one) => path.startsWith(one));
    const data = (told ?? inside).databases?.filter((path: string) => !isScratch(path)) ?? [];
    this.must(data.length === 0 || (heldSince === null && !record.proven), `14: ${id} was deleted with ${data}`);
    this.must(!told?.commands || !(inside.commandEndsAt > scheduler.now), `15: ${id} was deleted under a command`);
  }

  onExit(process: Process, command: string): void {
    const { promises, cloud, noise, neverHadOutage, failing } = this.simulation;
    const { outcome, error, migration, live } = process.result;
    if (command === "destroy") this.migratedOrder = -1;
    this.onBlame(process);
    const hasEnded = ["rejected", "rolled-back"].includes(outcome) || error?.code === "migration-failed";
    const isFailure = command === "deploy" && hasEnded;
    const hasMigrated = process.migrated.has(process.folded?.migration?.id);
    this.must(!isFailure || !hasMigrated || migration, `15: ${process.title} did not say that it had migrated`);

    const isClaim = EXIT_CODES[outcome] === 0 && outcome !== "busy" && !process.options.dryRun;
    if (!isClaim || !ANSWERABLE.includes(command) || !process.wasAlone || !live) return;
    const { run, releases, traffic } = promises.state;
    const serving = releases.find(({ id }) => traffic.seen[id] === 100) ?? releases.find(({ id }) => id === live.id);
    const machines = this.machines().filter(({ id }) => serving?.machines.some((one) => one.id === id));
    if ((serving?.service?.workers ?? "none") === "none" || machines.length === 0) return;
    // `status` and a superseded deploy do not log in, a machine that does not answer cannot be seen into, and `--from` leaves another's run alone.
    const isHidden =
      command === "status" ||
      outcome === "superseded" ||
      Object.keys(noise).length + failing.size > 0 ||
      !neverHadOutage ||
      run;
    const isExcused =
      (isHidden && machines.some(({ inside }) => inside.wasTamperedWith)) || (run && process.options.from);
    const isWorking = machines.some(({ inside }) => inside.workers);
    this.must(
      isWorking || isExcused || cloud.wasMovedByHand,
      `15: ${process.title} said ${outcome}, and no workers run`,
    );
  }

  /** Only a release that is at fault is rejected. */
  private onBlame({ title, config, result: { outcome, error } }: Process): void {
    if (outcome !== "rejected" || !config.ssh) return;
    const isOutside = [...OUTSIDE_FAULTS, "machine-died", "machine-gone", "ssh-unreachable"].includes(error?.code);
    const hasOwnFault = this.simulation.failing.size > 0 || (error?.code === "migration-failed" && this.unfit.size > 0);
    const isUnearned = ["boot-failed", "migration-failed"].includes(error?.code) && !hasOwnFault;
    this.must(!isOutside && !isUnearned, `15: ${title} blamed the release for ${error?.code}`);
  }

  /** A migration that is running ends at its SIGTERM, as if all were well. */
  reboot({ inside }: CloudMachine): void {
    inside.claim = null;
    if (inside.migration?.endsAt > this.simulation.scheduler.now)
      inside.migration = { endsAt: 0, exitCode: 0, wasCutShort: true };
  }

  onStart(process: Process, { id, release, inside }: CloudMachine, digest: string | undefined): void {
    const { run, releases } = process.folded;
    if (run?.green === release && run.options.restarts) {
      const live = releases.find(({ role }) => role === "live");
      const [ran, runs] = [this.digests.get(live.id), digest].map((images) => images?.split(" behind ")[0]);
      this.must(!ran || runs === ran, `restart: it runs ${runs}, and ${live.id} ran ${ran}`);
    }
    this.must(!inside.migration?.wasCutShort, `3: ${release} was started, although its migration had not ended`);
    const own = this.digests.get(release) ?? (run?.green === release ? this.digests.get(run.target?.id) : undefined);
    this.must(digest && digest === (own ?? digest), `13: ${release} was started from ${digest}, and not from ${own}`);
    const wasStoppedForVolume = this.simulation.hasVolumes && inside.domains && !inside.isServing;
    this.must(
      !this.simulation.cloud.receivers().includes(id) || this.simulation.cloud.wasMovedByHand || wasStoppedForVolume,
      `1: ${id} had the address, and was restarted`,
    );
    this.digests.set(release, digest);
  }

  onHold(process: Process, id: string, ms: number): void {
    const { cloud, promises } = this.simulation;
    const machine = cloud.machines.get(id);
    const { run, releases } = process.folded;
    promises.must(ms <= process.config.maxHoldMs, `12: ${id} was held for ${ms} ms`);
    promises.must(
      releases.some(({ hold, machines }) => hold && machines.some((one) => one.id === id)),
      `5: ${id} was held with no intent`,
    );
    const isFailing =
      run?.options.automatic ||
      (run?.failure && run.failure.code !== "aborted") ||
      !process.sawServing.has(machine?.version);
    // Visitors who are relayed are served by the release that is to get the address.
    const isRelaying = machine?.inside.volume?.visitors === "relayed";
    // Checks get past a shut gate, and a backup of the store does not know that it is shut.
    const isMisled = this.simulation.wasRestored && this.simulation.cloud.isShut(machine);
    promises.must(!machine || !isFailing || isRelaying || isMisled, `11: the failing ${id} was held`);
  }

  onShutDown({ id, release }: CloudMachine): void {
    const { cloud, promises } = this.simulation;
    // A person may move the address while a call is on its way.
    const isExcused = promises.wasClaimed(release) || cloud.wasMovedByHand;
    this.must(!cloud.receivers().includes(id) || isExcused, `1: ${id} had the address, and was shut down`);
  }
}
