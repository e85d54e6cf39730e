// One invocation of a command: the newest state that it has seen, its readers, and the lease.
import type { AcquireOptions } from "../../contracts/lock.js";
import { EarlyLogins } from "../machines/early-logins.js";
import { holderOf, ownsAnything } from "../model/queries.js";
import type { Role, State } from "../model/state.js";
import { assertNoForeignMachines } from "../model/strays.js";
import { Holds } from "../traffic/hold/holds.js";
import { newReader, type Reader, type World } from "../world.js";
import { withLease, type Owner } from "./owner.js";
import { assertSameSettings } from "./settings.js";

export class Invocation {
  /** Set once the command has the lease. Its state is then newer than `snapshot`, which was read without the lease. */
  private owner: Owner | null = null;
  private snapshot: State | null = null;
  /** The command has seen that the address is not where the journal says. */
  hasDrifted = false;
  /** The state at the time when the command got the lease. */
  stateAtLock: State | null = null;
  readonly holds: Holds;
  private readonly logins = new EarlyLogins();

  constructor(
    readonly world: World,
    readonly signal: AbortSignal,
  ) {
    this.holds = new Holds(world.clock);
  }

  /** Whether the command has got the lease since it last read the state without it. */
  protected get hasLeased(): boolean {
    return this.owner !== null;
  }

  get state(): State | null {
    return this.owner?.standing ?? this.snapshot;
  }

  /** How long after its start the command saw the address serve a release that it had moved the traffic to. */
  get liveAfterMs(): number | undefined {
    const { owner, stateAtLock, world } = this;
    const holder = owner && holderOf(owner.standing);
    const at = holder && stateAtLock && holder !== holderOf(stateAtLock) ? owner.firstServedAt.get(holder) : undefined;
    return at === undefined ? undefined : Math.round(at - world.startedAt);
  }

  /** Begins to log in to the machines of these releases, as the state that was last read has them. */
  connectAhead(...roles: Role[]): void {
    if (this.snapshot) this.logins.begin(this.reader(this.snapshot), roles);
  }

  /** Stops what the command has begun in the background. */
  end(): void {
    this.logins.end();
  }

  /** `isBrief` cuts lookups short, for a command that can do without their answers. */
  reader(state: State, { isBrief = false } = {}): Reader {
    const { world, signal, holds } = this;
    return newReader({ world, state, signal, holds, limits: { isBrief, hurry: null } });
  }

  /** Puts back the quotes that were left out of a text in the journal, if this command still has them. */
  inFull(text: string): string {
    return this.owner?.inFull(text) ?? text;
  }

  /** Takes the state that a part of this command has seen, under a lease of its own. */
  learnFrom({ state }: Invocation): void {
    if (state) [this.owner, this.snapshot] = [null, state];
  }

  /** Reads the state without the lock. Null for an environment that has never been written to. */
  async read(): Promise<State | null> {
    this.owner = null;
    this.snapshot = (await this.world.journal.read())?.state ?? null;
    return this.snapshot;
  }

  /** Like `read`, but throws if the config's platform or backend has changed. Use it before talking to the platform. */
  async readCompatible(): Promise<State | null> {
    const state = await this.read();
    if (state) assertSameSettings(this.world, state);
    return state;
  }

  /**
   * Like `readCompatible`, but if the journal is missing or empty, throws if the cloud has the environment's machines.
   */
  async readExisting(): Promise<State | null> {
    const state = await this.readCompatible();
    if (!state || !ownsAnything(state))
      assertNoForeignMachines((await this.world.compute.findMachines?.(this.signal)) ?? [], state);
    return state;
  }

  /**
   * Whether a run has begun or moved traffic since that state was read. A command that holds no lock asks this before
   * it reports drift or an outage, which may only be that run's work.
   */
  async hasRunAdvanced(since: State): Promise<boolean> {
    const progress = (state: State | null): string =>
      JSON.stringify([state?.runCount, state?.traffic.epoch, state?.traffic.sends]);
    return progress(await this.read()) !== progress(since);
  }

  protected withLease<T>(options: AcquireOptions, body: (owner: Owner) => Promise<T>): Promise<T> {
    return withLease(this.world, this.holds, options, (owner) => {
      [this.owner, this.stateAtLock] = [owner, owner.state];
      assertSameSettings(this.world, owner.state);
      this.logins.onLeased(owner.signal);
      return body(owner);
    });
  }
}
