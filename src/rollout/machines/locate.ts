// Asks the cloud where a release's machines are, and which of them are dead.
import type { Machine, MachineStatus } from "../../contracts/platform.js";
import { isDoneWithin } from "../../system/deadline.js";
import { ask } from "../loop/deadlines.js";
import { certain } from "../model/queries.js";
import { isBalancer } from "../model/shares.js";
import type { Release } from "../model/state.js";
import type { Reader } from "../world.js";

/**
 * Looks all the machines up in one call, and returns a promise for each. If the platform cannot look them up, each is
 * taken to be running where it was created.
 */
export function locate(reader: Reader, machines: Machine[]): Promise<MachineStatus>[] {
  const { world, state, signal } = reader;
  const { locate: lookUp } = world.compute;
  const isPool = ({ id }: Machine): boolean =>
    world.router.can.weights === "percent" && state.adoptedMachines.includes(id);
  if (!lookUp || machines.some(isPool)) return machines.map((machine) => Promise.resolve(asCreated(machine)));
  const ended = new AbortController();
  const ids = machines.map(({ id }) => id);
  let answers: Promise<MachineStatus>[] | undefined;
  const statuses = ids.map((id, index) =>
    ask(reader, "locate", () => {
      // The call is made in here, because `ask` may find that there is no time left for it.
      if (!answers) void Promise.allSettled((answers = lookUp(ids, state.address?.address ?? null, ended.signal)));
      return certain(answers[index], `status of machine ${id}`);
    }),
  );
  signal.addEventListener("abort", () => ended.abort(signal.reason), { signal: ended.signal });
  void Promise.allSettled(statuses).then(() => ended.abort("nothing waits for it any more"));
  return statuses;
}

/** Gives null for each machine whose lookup failed. */
export function statusesOf(reader: Reader, machines: Machine[]): Promise<(MachineStatus | null)[]> {
  return Promise.all(locate(reader, machines).map((status) => status.catch(() => null)));
}

export function asCreated({ host, port }: Machine): MachineStatus {
  return { state: "running", host, port };
}

export function causeOfDeath(machine: Machine, status: MachineStatus): string | null {
  if (status.state === "gone") return `machine ${machine.id} is gone`;
  return status.state === "stopped" ? `machine ${machine.id} ${status.reason}` : null;
}

/** For each machine, the reason why it will never serve, or null if it is not known to be dead. */
export async function deathsAmong(reader: Reader, machines: Machine[]): Promise<(string | null)[]> {
  const statuses = await statusesOf(reader, machines);
  return machines.map((machine, index) => causeOfDeath(machine, statuses[index] ?? asCreated(machine)));
}

export async function findDeath(reader: Reader, { machines }: Pick<Release, "machines">): Promise<string | null> {
  return (await deathsAmong(reader, machines)).find((cause) => cause !== null) ?? null;
}

/**
 * Why the release cannot serve at all, or null. Behind a balancer all its machines must be dead. With a floating IP
 * only the first counts, since that one gets the address.
 */
export async function findLoss(reader: Reader, { machines }: Release): Promise<string | null> {
  const deaths = await deathsAmong(reader, isBalancer(reader.world.router) ? machines : machines.slice(0, 1));
  return deaths.length === 0 || deaths.includes(null) ? null : deaths.join(", and ");
}

/** Looks up a failing release's machines while its checks go on, because a dead machine is not worth waiting for. */
export class DeathWatch {
  /** The lookup under way. It resolves only if it finds a dead machine. */
  private looking: Promise<void> | null = null;
  private cause: string | null = null;

  constructor(
    private readonly reader: Reader,
    private readonly release: Release,
  ) {}

  /** Asks the cloud, unless an earlier lookup is still under way. */
  look(): void {
    this.looking ??= this.lookUp();
  }

  /** Waits for `ms`, or until a machine is found dead. Returns the cause of death, or null. */
  async within(ms: number, signal: AbortSignal): Promise<string | null> {
    const { clock } = this.reader.world;
    if (!this.looking || ms <= 0) await clock.sleep(ms, signal);
    else await isDoneWithin(clock, ms, this.looking, signal);
    return this.cause;
  }

  private async lookUp(): Promise<void> {
    const { reader, release } = this;
    // A new release needs all of its machines. One that the traffic goes back to only has to be able to serve.
    const find = release.role === "green" || release.role === "staged" ? findDeath : findLoss;
    this.cause = await find(reader, release);
    if (this.cause) return;
    this.looking = null;
    await new Promise(() => undefined);
  }
}

/** Whether the release has lost the machines that it needs to serve. */
export async function hasDied(reader: Reader, release: Release): Promise<boolean> {
  return (await (isBalancer(reader.world.router) ? findLoss : findDeath)(reader, release)) !== null;
}
