// The promises, checked at every side effect and every record.
import type { HookContext } from "../../../src/contracts/config.js";
import type { State } from "../../../src/rollout/model/state.js";
import { APP_OUTPUT } from "./cloud.js";
import type { Process } from "./process.js";
import type { Simulation } from "./simulation.js";

export class Promises {
  readonly broken: string[] = [];
  /** As the journal has it. */
  state: State | null = null;
  writer: Process | null = null;
  private condemned = new Set<string>();
  /** Releases that a `destroy` has claimed, address or not. */
  private readonly claimed = new Set<string>();
  /** Machines that have been live: proven, adopted, or left with the address for want of a way back. */
  private readonly beenLive = new Set<string>();
  /** The releases that this journal, and not a copy of it, has intended. */
  private intended = new Set<string>();
  private readonly adopted = new Set<string>();
  /** What each release was built from. */
  private readonly sizes = new Map<string, string>();
  /** The checks that each release was proven with. */
  private readonly proofs = new Map<string, string[]>();
  /** The version of each release that the journal has had, by its id. */
  private readonly versions = new Map<string, string | null>();
  private lastReport = null;
  private readonly lastHookKey = new Map<Process, string>();
  private readonly finishedHookKeys = new Set<string>();

  constructor(private readonly simulation: Simulation) {}

  continueFrom(other: Promises): void {
    this.state = other.state;
    for (const id of other.beenLive) this.beenLive.add(id);
    for (const id of other.intended) this.intended.add(id);
    for (const [id, size] of other.sizes) this.sizes.set(id, size);
    for (const [id, names] of other.proofs) this.proofs.set(id, names);
  }

  /** For a journal that was written before the simulation began. */
  startFrom(state: State): void {
    this.state = state;
    for (const { id, machines, proven } of state.releases) {
      this.intended.add(id);
      if (proven) for (const machine of machines) this.beenLive.add(machine.id);
    }
  }

  /** What is known from the journal alone, to go with a copy of the store. */
  ofJournal() {
    return { state: this.state, condemned: new Set(this.condemned), intended: new Set(this.intended) };
  }

  /** Another copy of the store is in use from now on. It knows nothing of what the other has finished or adopted. */
  switchJournal(known: ReturnType<Promises["ofJournal"]>): void {
    Object.assign(this, known, { lastReport: null });
    for (const set of [this.finishedHookKeys, this.adopted]) set.clear();
  }

  wasIntended(release: string): boolean {
    return this.intended.has(release);
  }

  wasClaimed(release: string): boolean {
    return this.claimed.has(release);
  }

  hasBeenLive(machine: string): boolean {
    return this.beenLive.has(machine);
  }

  wasAdopted(machine: string): boolean {
    return this.adopted.has(machine);
  }

  /** Called after every event. */
  onTime(): void {
    this.simulation.data.onChange();
    const breach = this.simulation.wayBack.breach();
    this.must(breach === null, breach);
    this.simulation.spares.onTime();
  }

  must(holds: unknown, promise: string): void {
    if (holds) return;
    this.broken.push(promise);
    this.simulation.trace(`BROKEN: ${promise}`);
  }

  onRecord(process: Process, body: string): void {
    // The state that some records carry comes last, and takes long to parse.
    const end = body.indexOf(',"state":{"environmentId"');
    const { entry, seq } = JSON.parse(end === -1 ? body : `${body.slice(0, end)}}}`).record;
    this.simulation.trace(
      `${process.pid} #${seq} ${entry.type} ${entry.release ?? Object.keys(entry.split ?? {})} ${entry.failure?.message ?? ""}`,
    );
    if (entry.type === "fence" || entry.type === "opened") this.writer = process;
    this.must(this.writer === process, `7: process ${process.pid} journalled after ${this.writer?.pid} took over`);
    this.must(!body.includes(this.simulation.inputs.token), "10: a secret reached the journal");
    this.must(!body.includes(APP_OUTPUT), "10: an app's or a hook's output reached the journal");
    const before = this.state;
    this.state = process.states.get(seq);
    if (entry.type === "green-intended" || entry.type === "spare-intended") this.intended.add(entry.release);
    this.simulation.data.onRecord(process, entry);
    this.simulation.spares.onRecord(process, entry, before, this.state);
    if (!["fence", "opened", "frozen", "thawed", "noted"].includes(entry.type) && process.mayDriveRuns)
      process.drivesRuns = true;
    for (const { id, role, machines, adopted, version } of this.state.releases) {
      this.versions.set(id, version);
      const members = ({ id }) => [id, ...(this.simulation.cloud.balancer?.pools.get(id)?.machines ?? [])];
      if (adopted) for (const machine of machines.flatMap(members)) this.adopted.add(machine);
      this.must(role === "condemned" || !this.condemned.has(id), `4: ${id} was condemned, and is now ${role}`);
      if (role === "condemned") this.condemned.add(id);
      if (role === "live") for (const machine of machines.flatMap(members)) this.beenLive.add(machine);
      if (this.state.run?.command === "destroy") this.claimed.add(id);
    }
    for (const role of ["live", "staged", "standby"]) {
      this.must(this.state.releases.filter((release) => release.role === role).length <= 1, `two releases are ${role}`);
    }
    if (entry.type === "proven") {
      const green = before.releases.find(({ id }) => id === before.run.green);
      this.must(green.version === null || process.sawServing.has(green.version), `4: ${green.id} was proven unseen`);
      const own = this.proofs.get(before.run.target?.id) ?? [];
      const warnings = JSON.stringify(process.events.filter(({ type }) => type === "warning"));
      const unseen = own.filter((name) => !process.sawPass.has(`${name} ${green.version}`) && !warnings.includes(name));
      this.must(green.adopted || unseen.length === 0, `2: ${green.id} was restored without its own check ${unseen}`);
      if (!green.adopted)
        this.proofs.set(green.id, before.run.target ? own : process.config.checks.map(({ name }) => name));
    }
    if (entry.type === "finished") this.lastReport = entry.report;
    if (entry.type === "adopted" || entry.type === "restored") this.lastReport = null;
    if (entry.type === "started" && process.title === "rollback") this.onBareRollback(process);
    if (entry.type === "stop-requested" && entry.request.command === "deploy") this.onUnwinding(process, before);
    if (entry.type === "started" && entry.run.command === "destroy") this.simulation.services.migratedOrder = -1;
    if (entry.type === "stranded") this.noteStranded(process, before);
    if (entry.type === "hook-finished") this.finishedHookKeys.add(this.lastHookKey.get(process));
    if (entry.type === "finished" && before.run.failure?.code === "aborted") {
      this.must(
        !["deployed", "staged", "restored", "unchanged"].includes(entry.report.outcome),
        "an aborted run succeeded",
      );
    }
  }

  /** The open run's green gets machines of that size: new ones, or a spare's. */
  onBuilt(process: Process, release: string, size: string): void {
    const { target, options } = process.folded.run ?? {};
    const own = options?.currentConfig ? size : (this.sizes.get(target?.id) ?? size);
    const hasSaid = process.events.some(
      ({ type, message }) => type === "warning" && message.includes("today's config"),
    );
    this.must(size === own || hasSaid, `3: ${target?.id} was rebuilt as ${size}, but ran as ${own}`);
    this.sizes.set(release, size);
  }

  onCreate(process: Process, release: string, { size, ...others }): void {
    this.must(!JSON.stringify(others).includes('"TOKEN"'), "10: a service's variables reached the cloud");
    if (process.folded.run?.green === release) this.onBuilt(process, release, size);
    const intended = this.state.releases
      .find(({ id }) => id === release)
      ?.stacks.some(({ name }) => name === "machine");
    this.must(intended || this.condemned.has(release), `5: a machine for ${release} was created with no intent`);
  }

  onSend({ pid }: Process): void {
    const { wayBack, scheduler } = this.simulation;
    this.must(scheduler.now <= wayBack.leases.get(pid), `7: process ${pid} sent a move after its lease had run out`);
  }

  onMove(process: Process, id: string): void {
    this.simulation.trace(`${process.pid} sends a move to ${id}`);
    const { machines, vanished } = this.simulation.cloud;
    const machine = machines.get(id) ?? vanished.get(id);
    this.simulation.data.onMove(process, machine);
    const hasPassed = machine?.inside?.volume
      ? this.simulation.data.mayGetAddress(machine) || process.passedWithData.has(id)
      : process.justPassed.has(id);
    this.must(hasPassed || this.beenLive.has(id), `2: a move to ${id}, which has neither just passed nor been live`);
  }

  /** A balancer is told to give the machine more traffic. Going back to a split that was journalled is no rise. */
  onShare(process: Process, id: string): void {
    const { ailment } = this.simulation.cloud.machines.get(id);
    if (this.beenLive.has(id)) return;
    this.must(process.justPassed.has(id), `2: a larger share for ${id}, which has neither just passed nor been live`);
    this.must(!["sick", "stale"].includes(ailment), `2: a share went to the ${ailment} ${id}`);
  }

  onDetach(process: Process, ids: string[]): void {
    if (process.folded.run?.command === "destroy") return;
    for (const id of ids) this.mustBeIdle(id, "deregistered");
  }

  private mustBeIdle(id: string, what: string): void {
    const { cloud } = this.simulation;
    const awaited =
      cloud.balancer?.inFlight.flatMap((weights) => cloud.balancer.machinesIn(weights)) ?? cloud.movesInFlight;
    this.must(!cloud.receivers().includes(id), `1: ${id} had the address, and was ${what}`);
    this.must(!awaited.includes(id), `1: a move to ${id} was in flight, and it was ${what}`);
  }

  /** Returns what to call when the move lands. What befalls the machine in between, nobody could have known. */
  onAccepted(id: string): () => void {
    const { cloud } = this.simulation;
    const ailment = cloud.machines.get(id)?.ailment;
    const isFit = cloud.isShut(cloud.machines.get(id)) || !["dead", "sick", "stale"].includes(ailment);
    return () => {
      this.simulation.trace(`a move lands on ${id}`);
      this.must(this.beenLive.has(id) || isFit, `2: the address went to the ${ailment} ${id}`);
    };
  }

  onDelete(process: Process, id: string): void {
    const { cloud } = this.simulation;
    const { environmentId, release } = cloud.machines.get(id);
    this.simulation.trace(`${process.pid} deletes ${id}`);
    this.must(environmentId === this.state.environmentId, `8: ${id} is not ours, and was deleted`);
    const owner = this.state.releases.find(({ machines }) => machines.some((machine) => machine.id === id));
    this.must(!owner || owner.role === "condemned", `4: ${id} was deleted while ${owner?.role}`);
    this.must(this.intended.has(release), `8: ${id} was deleted by a journal that never intended ${release}`);
    if (this.claimed.has(release) || this.state.run?.command === "destroy") return;
    this.must(!this.adopted.has(id), `8: ${id} was adopted, and was deleted`);
    this.mustBeIdle(id, "deleted");
    const isAttached = [...(cloud.balancer?.pools.values() ?? [])].some(({ machines }) => machines.includes(id));
    this.must(!isAttached || this.simulation.wasRestored, `1: ${id} was deleted before it had drained`);
  }

  onAddressRelease(process: Process): void {
    this.must(this.state.removingAddress, `1: ${process.title} released an address that was in use`);
    const { machines, holder, wasMovedByHand } = this.simulation.cloud;
    const isOthers =
      machines.has(holder) && !this.intended.has(machines.get(holder).release) && !this.adopted.has(holder);
    this.must(
      !isOthers || wasMovedByHand,
      `1: ${process.title} released an address that another store's ${holder} had`,
    );
  }

  onHook(process: Process, { hook, key, reason }: HookContext): void {
    // A process that was paused may wake to a hook that its successor has finished. No store can prevent that.
    this.must(!this.finishedHookKeys.has(key) || this.writer !== process, `the finished hook ${key} ran again`);
    this.must(hook !== "migrate" || reason === "deploy", "a rollback migrated");
    this.must(hook !== "migrate" || !process.folded.run?.options.restarts, "restart: it ran the hook `migrate`");
    this.lastHookKey.set(process, key);
  }

  /** A run may end with a failing green on the address only where no release could take it back. */
  private onWayBackLeft(process: Process): void {
    const { cloud, wayBack } = this.simulation;
    // It has waited for a move or for the store until `switchDeadline`, or green failed only as it ended.
    const hadCause =
      process.result.error?.code === "lease-lost" ||
      process.moveFailedAt > -Infinity ||
      cloud.receivers().some((id) => process.sawServing.has(cloud.machines.get(id)?.version));
    this.must(!wayBack.isOnDuty(process.pid) || hadCause, `11: ${process.title} ended with a failing green serving`);
    if (this.writer !== process || !process.stranded || cloud.wasMovedByHand || this.simulation.wasRestored) return;
    const { before, hadWayBack } = process.stranded;
    const isMadeWayFor =
      /^(adopt|snapshot restore)/.test(process.title) || (before.run.stop && before.run.stop.command !== "abort");
    this.must(!hadWayBack || isMadeWayFor, `11: ${process.title} gave up going back`);
  }

  private onBareRollback({ options }: Process): void {
    const { cloud, noise, config } = this.simulation;
    const { command, outcome, reason } = this.lastReport ?? {};
    const hasUndoneItself =
      ["deploy", "restart"].includes(command) &&
      (["rejected", "rolled-back"].includes(outcome) || /not its own/.test(reason)) &&
      !/stopped by/.test(reason);
    const live = this.state.releases.find(({ role }) => role === "live");
    const wasTamperedWith = live?.machines.some(({ id }) => cloud.machines.get(id)?.inside.wasTamperedWith);
    const isHealthy =
      live?.proven &&
      !wasTamperedWith &&
      !live.version?.startsWith("flaky") &&
      cloud.serving() === live.version &&
      !noise.probeFails &&
      config.checks.length === 1;
    this.must(
      !hasUndoneItself || !isHealthy || options.from,
      "4: a rollback after a failed deploy left a healthy release",
    );
  }

  /** Visitors do not get an older release on the way to a newer. */
  private onUnwinding({ title }: Process, { run, releases, traffic }: State): void {
    const { cloud, noise, config } = this.simulation;
    const [green, live] = [releases.find(({ id }) => id === run.green), releases.find(({ role }) => role === "live")];
    const isWell = green?.machines.every(({ id }) => cloud.machines.get(id)?.ailment === null);
    const isServing = isWell && traffic.seen[green.id] === 100 && cloud.serving() === green.version;
    const isSeenClearly = !noise.probeFails && config.checks.length === 1;
    this.must(
      !isServing || !isSeenClearly || run.failure || run.outcome !== null || title === `deploy ${live?.version}`,
      `2: ${title} took the traffic from ${green?.id}, which had it all and served`,
    );
  }

  /** These outcomes tell a person that visitors are served. */
  private onReassurance({ title, result, startedAt, migrated, wasAlone }: Process): void {
    const { cloud } = this.simulation;
    const receivers = cloud.receivers().map((id) => cloud.machines.get(id));
    const isKnowable = ({ ailment, sickSince, release }) =>
      ailment === "sick" && release === result.live?.id && (sickSince <= startedAt || migrated.size > 0);
    const isReassuring = ["rejected", "rolled-back", "aborted", "staged"].includes(result.outcome);
    this.must(
      !isReassuring ||
        !wasAlone ||
        receivers.length === 0 ||
        !receivers.every(isKnowable) ||
        result.traffic.length !== 1,
      `15: ${title} said ${result.outcome} while production was failing`,
    );
  }

  private noteStranded(process: Process, before: State): void {
    const { cloud } = this.simulation;
    const green = before.releases.find(({ id }) => id === before.run.green);
    const blue = before.releases.find(({ role }) => role === "live");
    const isFailing = green?.machines.some(({ id }) => cloud.receivers().includes(id)) && cloud.serving() === null;
    const canServe = blue?.proven && blue.machines.some(({ id }) => cloud.machines.get(id)?.ailment === null);
    // It had gone back, or was seen not to pass, and a late move or a lost probe has made that untrue.
    const wasMisled = ["moveIsLate", "probeFails", "readIsStale"].some((name) => this.simulation.noise[name] > 0);
    process.stranded = { before, hadWayBack: isFailing && canServe && !green.irreversible && !wasMisled };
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
      error?.code !== "drift" || this.simulation.cloud.wasMovedByHand || this.simulation.wasRestored,
      `${process.title} blamed a person for cutover's own move`,
    );
    const blamed = process.result.analysis?.at(-1)?.verdict === "fail" && process.title.split(" ")[1];
    this.must(!/^(v\d|final)/.test(blamed || ""), `${process.title} blamed a sound release for errors`);
    this.must(!(process.result.plan?.steps.length > 100), `${process.title} went round in circles`);
    this.onWayBackLeft(process);
    this.onReassurance(process);
    const claimsService =
      ["deployed", "restored"].includes(outcome) ||
      (outcome === "unchanged" && ["deploy", "promote", "rollback"].includes(command) && !process.options.from);
    // A snapshot can be restored for the next deploy.
    if (!claimsService || (command === "snapshot" && (!live || this.simulation.cloud.holder === null))) return;
    const named = this.versions.has(version) ? this.versions.get(version) : version;
    const wanted = version === undefined || command === "snapshot" || version === live.id ? live.version : named;
    this.must(
      live.version === wanted && (wanted === null || process.sawServing.has(wanted)),
      `3: ${process.title} said ${outcome} without seeing ${wanted} served`,
    );
  }
}
