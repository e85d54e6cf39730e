// Where the cloud says that a release's machines are, and which of them are dead.
import type { Machine, MachineStatus } from "../../contracts/platform.js";
import { isDoneWithin } from "../../system/deadline.js";
import { ask } from "../loop/deadlines.js";
import { certain } from "../model/queries.js";
import { isBalancer } from "../model/shares.js";
import type { Release } from "../model/state.js";
import type { Reader } from "../world.js";

/** Asks about all at once, and each has an answer of its own. Where the platform cannot, each is where it was created. */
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
      // Only now is it known that there is time to ask.
      if (!answers) void Promise.allSettled((answers = lookUp(ids, state.address?.address ?? null, ended.signal)));
      return certain(answers[index], `status of machine ${id}`);
    }),
  );
  signal.addEventListener("abort", () => ended.abort(signal.reason), { signal: ended.signal });
  void Promise.allSettled(statuses).then(() => ended.abort("nothing waits for it any more"));
  return statuses;
}

/** Null for each machine that the cloud says nothing about. */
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

/** For each machine, why it will never serve. Null where it is not known to be dead. */
export async function deathsAmong(reader: Reader, machines: Machine[]): Promise<(string | null)[]> {
  const statuses = await statusesOf(reader, machines);
  return machines.map((machine, index) => causeOfDeath(machine, statuses[index] ?? asCreated(machine)));
}

export async function findDeath(reader: Reader, { machines }: Pick<Release, "machines">): Promise<string | null> {
  return (await deathsAmong(reader, machines)).find((cause) => cause !== null) ?? null;
}

/** Why the release cannot serve: behind a balancer all its machines are dead, and otherwise the one that gets the address is. */
export async function findLoss(reader: Reader, { machines }: Release): Promise<string | null> {
  const deaths = await deathsAmong(reader, isBalancer(reader.world.router) ? machines : machines.slice(0, 1));
  return deaths.length === 0 || deaths.includes(null) ? null : deaths.join(", and ");
}

/** Looks a failing release's machines up while its checks go on, because a dead one is not worth waiting for. */
export class DeathWatch {
  /** Resolves only for a machine that is dead. */
  private looking: Promise<void> | null = null;
  private cause: string | null = null;

  constructor(
    private readonly reader: Reader,
    private readonly release: Release,
  ) {}

  /** Asks the cloud, unless an earlier question is still out. */
  look(): void {
    this.looking ??= this.lookUp();
  }

  /** Waits for `ms`, or until a death is known. Returns its cause. */
  async within(ms: number, signal: AbortSignal): Promise<string | null> {
    const { clock } = this.reader.world;
    if (!this.looking || ms <= 0) await clock.sleep(ms, signal);
    else await isDoneWithin(clock, ms, this.looking, signal);
    return this.cause;
  }

  private async lookUp(): Promise<void> {
    const { reader, release } = this;
    // A new release has to be whole. One that is gone back to only has to serve.
    const find = release.role === "green" || release.role === "staged" ? findDeath : findLoss;
    this.cause = await find(reader, release);
    if (this.cause) return;
    this.looking = null;
    await new Promise(() => undefined);
  }
}
