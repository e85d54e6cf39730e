// The promises about what runs on the machines.
import type { CloudMachine } from "./cloud.js";
import type { Process } from "./process.js";
import type { Simulation } from "./simulation.js";

export class Services {
  /** The image that each release was started from. */
  readonly digests = new Map<string, string>();
  /** In place of what every machine's containers have printed. */
  logs: string | undefined;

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

  onMigration(process: Process, { release }: CloudMachine): void {
    const other = this.machines().find(({ inside }) => inside.migration?.endsAt > this.simulation.scheduler.now);
    this.must(!other, `13: the migration of ${release} began beside that of ${other?.release}`);
    const isRepeat = this.machines().some((machine) => machine.release === release && machine.inside.migration);
    this.must(!isRepeat, `13: ${release} was migrated twice`);
    const { run } = process.folded;
    this.must(run?.green !== release || run.command !== "rollback", "13: a rollback migrated");
  }

  /** A migration that is running ends at its SIGTERM, as if all were well. */
  reboot({ inside }: CloudMachine): void {
    inside.claim = null;
    if (inside.migration?.endsAt > this.simulation.scheduler.now)
      inside.migration = { endsAt: 0, exitCode: 0, wasCutShort: true };
  }

  onStart(process: Process, { id, release, inside }: CloudMachine, digest: string | undefined): void {
    const { run } = process.folded;
    this.must(!inside.migration?.wasCutShort, `3: ${release} was started, although its migration had not ended`);
    const own = this.digests.get(release) ?? (run?.green === release ? this.digests.get(run.target?.id) : undefined);
    this.must(digest && digest === (own ?? digest), `13: ${release} was started from ${digest}, and not from ${own}`);
    this.must(
      !this.simulation.cloud.receivers().includes(id) || this.simulation.cloud.wasMovedByHand,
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
      run.options.automatic ||
      (run.failure && run.failure.code !== "aborted") ||
      !process.sawServing.has(machine?.version);
    promises.must(!machine || !isFailing, `11: the failing ${id} was held`);
  }

  onShutDown({ id, release }: CloudMachine): void {
    const { cloud, promises } = this.simulation;
    // A person may move the address while a call is on its way.
    const isExcused = promises.wasClaimed(release) || cloud.wasMovedByHand;
    this.must(!cloud.receivers().includes(id) || isExcused, `1: ${id} had the address, and was shut down`);
  }
}
