// The promises, checked at every side effect and every record.
import type { HookContext } from "../../../src/contracts/config.js";
import type { State } from "../../../src/rollout/model/state.js";
import type { Process } from "./process.js";
import type { Simulation } from "./simulation.js";

export class Promises {
  readonly broken: string[] = [];
  /** As the journal has it. */
  state: State | null = null;
  private writer: Process | null = null;
  private readonly condemned = new Set<string>();
  /** Releases that a `destroy` has claimed, address or not. */
  private readonly doomed = new Set<string>();
  /** Machines that have been live: proven, adopted, or left with the address for want of a way back. */
  private readonly beenLive = new Set<string>();
  private readonly lastHookKey = new Map<Process, string>();
  private readonly finishedHookKeys = new Set<string>();

  constructor(private readonly simulation: Simulation) {}

  continueFrom(other: Promises): void {
    this.state = other.state;
    for (const id of other.beenLive) this.beenLive.add(id);
  }

  private must(holds: unknown, promise: string): void {
    if (holds) return;
    this.broken.push(promise);
    this.simulation.trace(`BROKEN: ${promise}`);
  }

  onRecord(process: Process, body: string): void {
    const { entry, seq } = JSON.parse(body).record;
    this.simulation.trace(
      `${process.pid} #${seq} ${entry.type} ${entry.release ?? entry.to ?? ""} ${entry.failure?.message ?? ""}`,
    );
    if (entry.type === "fence" || entry.type === "opened") this.writer = process;
    this.must(this.writer === process, `7: process ${process.pid} journalled after ${this.writer?.pid} took over`);
    this.must(!body.includes(this.simulation.inputs.token), "10: a secret reached the journal");
    const before = this.state;
    this.state = process.folded;
    for (const { id, role, machines } of this.state.releases) {
      this.must(role === "condemned" || !this.condemned.has(id), `4: ${id} was condemned, and is now ${role}`);
      if (role === "condemned") this.condemned.add(id);
      if (role === "live") for (const machine of machines) this.beenLive.add(machine.id);
      if (this.state.run?.command === "destroy") this.doomed.add(id);
    }
    for (const role of ["live", "staged", "standby"]) {
      this.must(this.state.releases.filter((release) => release.role === role).length <= 1, `two releases are ${role}`);
    }
    if (entry.type === "proven") {
      const green = before.releases.find(({ id }) => id === before.run.green);
      this.must(green.version === null || process.sawServing.has(green.version), `4: ${green.id} was proven unseen`);
    }
    if (entry.type === "hook-finished") this.finishedHookKeys.add(this.lastHookKey.get(process));
    if (entry.type === "finished" && before.run.failure?.code === "aborted") {
      this.must(
        !["deployed", "staged", "restored", "unchanged"].includes(entry.report.outcome),
        "an aborted run succeeded",
      );
    }
  }

  onCreate(release: string): void {
    const intended = this.state.releases
      .find(({ id }) => id === release)
      ?.stacks.some(({ name }) => name === "machine");
    this.must(intended || this.condemned.has(release), `5: a machine for ${release} was created with no intent`);
  }

  onMove(process: Process, id: string): void {
    this.simulation.trace(`${process.pid} sends a move to ${id}`);
    this.must(
      process.justPassed.has(id) || this.beenLive.has(id),
      `2: a move to ${id}, which has neither just passed nor been live`,
    );
  }

  onLanding(id: string): void {
    const { cloud } = this.simulation;
    this.simulation.trace(`a move lands on ${id}`);
    const ailment = cloud.machines.get(id)?.ailment;
    this.must(
      this.beenLive.has(id) || !["dead", "sick", "stale"].includes(ailment),
      `2: the address went to the ${ailment} ${id}`,
    );
  }

  onDelete(process: Process, id: string): void {
    const { cloud } = this.simulation;
    const { environmentId, release } = cloud.machines.get(id);
    this.simulation.trace(`${process.pid} deletes ${id}`);
    this.must(environmentId === this.state.environmentId, `8: ${id} is not ours, and was deleted`);
    const owner = this.state.releases.find(({ machines }) => machines.some((machine) => machine.id === id));
    this.must(!owner || owner.role === "condemned", `4: ${id} was deleted while ${owner?.role}`);
    if (this.doomed.has(release)) return;
    this.must(cloud.holder !== id, `1: ${id} had the address, and was deleted`);
    this.must(!cloud.movesInFlight.includes(id), `1: a move to ${id} was in flight, and it was deleted`);
  }

  onAddressRelease(process: Process): void {
    this.must(this.state.removingAddress, `1: ${process.title} released an address that was in use`);
  }

  onHook(process: Process, { hook, key, reason }: HookContext): void {
    // A process that was paused may wake to a hook that its successor has finished. No store can prevent that.
    this.must(!this.finishedHookKeys.has(key) || this.writer !== process, `the finished hook ${key} ran again`);
    this.must(hook !== "migrate" || reason === "deploy", "a rollback migrated");
    this.lastHookKey.set(process, key);
  }

  onExit(process: Process, command: string, version: string | undefined): void {
    const { outcome, error, live } = process.result;
    this.simulation.trace(`${process.pid} exits ${outcome} ${error?.message ?? ""}`);
    this.must(!["unexpected", "no-progress"].includes(error?.code), `${process.title} crashed: ${error?.message}`);
    this.must(
      !JSON.stringify([process.result, process.events]).includes(this.simulation.inputs.token),
      "10: a secret reached the output",
    );
    this.must(
      error?.code !== "drift" || this.simulation.cloud.wasMovedByHand,
      `${process.title} blamed a person for cutover's own move`,
    );
    const claimsService =
      ["deployed", "restored"].includes(outcome) ||
      (outcome === "unchanged" && ["deploy", "promote", "rollback"].includes(command));
    if (!claimsService) return;
    const wanted = version === undefined || version === live.id ? live.version : version;
    this.must(
      live.version === wanted && (wanted === null || process.sawServing.has(wanted)),
      `3: ${process.title} said ${outcome} without seeing ${wanted} served`,
    );
  }
}
