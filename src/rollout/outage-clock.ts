// For how long the address has been failing since a switch. The clock waits for no lookup.
import type { Lease } from "../contracts/lock.js";
import type { Seen } from "./decision/view.js";
import { greenOnTrial, hasTraffic, holderOf, withRole } from "./model/queries.js";
import { isBalancer } from "./model/shares.js";
import { holderIn } from "./model/split.js";
import type { Release } from "./model/state.js";
import { probeTraffic, type Verdict } from "./probe.js";
import type { CheckSuite } from "./proof.js";
import { SplitProbe, type SplitRound } from "./split-probe.js";
import type { Reader } from "./world.js";

/** A round that is cut short to fit `maxOutage` still gets this long. */
const SHORTEST_ROUND_MS = 500;
/** And this long, while nothing has failed yet. */
const SHORTEST_FIRST_ROUND_MS = 5000;
/** Before the round that settles it, once `maxOutage` is used up. */
const LAST_PAUSE_MS = 1000;

/** Requests that cutover has sent through the address, which are no data on a release. */
export interface OwnProbes {
  begun: number;
  ended: number;
  failed: number;
}

/** Rounds through the address, as one release. While it shares the traffic with blue, also at its own machines. */
export class OutageClock {
  outageMs = 0;
  /** When the last round ended. */
  lastAt: number;
  /** A step is making the rounds. */
  isInUse = false;
  private isFailing = false;
  private splitProbe: SplitProbe | undefined;

  constructor(
    private readonly session: Reader & { lease: Lease; seen: Seen; probesOf(release: Release): OwnProbes },
    readonly release: Release,
  ) {
    this.lastAt = session.world.clock.now();
  }

  /** What `maxOutage` still allows. */
  get allowanceMs(): number {
    const { config, clock } = this.session.world;
    return config.maxOutageMs - (this.isFailing ? this.outageMs + clock.now() - this.lastAt : 0);
  }

  /** Less than `maxOutage` allows if the store is down: once the lease has run out, no move may be sent. */
  get leftMs(): number {
    const { lease, world, state } = this.session;
    const { maxOutageMs, leaseMs } = world.config;
    const heldMs = lease.leftMs();
    const isLapsing = heldMs > 0 && heldMs < leaseMs * 0.6 && greenOnTrial(state)?.id === this.release.id;
    return Math.min(maxOutageMs - this.outageMs, isLapsing ? heldMs - leaseMs / 3 : Infinity);
  }

  pauseMs(): number {
    const { intervalMs } = this.session.world.config;
    if (this.outageMs > 0 && this.leftMs > 0) return Math.min(intervalMs, Math.ceil(this.leftMs));
    return this.isFailing ? Math.min(intervalMs, LAST_PAUSE_MS) : intervalMs;
  }

  /** Forgets failures that a passing round has followed. */
  forgive(): void {
    if (!this.isFailing) this.outageMs = 0;
  }

  count(isDown: boolean): void {
    const now = this.session.world.clock.now();
    if (isDown) this.outageMs += now - this.lastAt;
    Object.assign(this, { isFailing: isDown, lastAt: now });
  }

  /** The caller counts the round, if it is to count. */
  probe(reader: Reader, suite: CheckSuite): Promise<SplitRound> {
    const { seen, world } = this.session;
    // A check that hangs must not hide an outage for its whole timeout, unless it is known to be slow or may be.
    const firstMs = Math.max(world.config.maxOutageMs, SHORTEST_FIRST_ROUND_MS, 4 * (seen.slowestPassMs ?? Infinity));
    const limitMs = this.outageMs > 0 ? Math.max(SHORTEST_ROUND_MS, this.leftMs) : firstMs;
    const blue = this.sharesWith();
    if (!blue) return this.counted(suite.checks.length, probeTraffic(reader, this.release, suite, limitMs));
    this.splitProbe ??= new SplitProbe(this.release, blue);
    return this.splitProbe.round(reader, suite, limitMs, (requests, round) => this.counted(requests, round));
  }

  /** Blue, for as long as it has a share or is to keep one. */
  private sharesWith(): Release | undefined {
    const { world, state } = this.session;
    const { id } = this.release;
    if (!isBalancer(world.router) || greenOnTrial(state)?.id !== id || holderOf(state) === id) return undefined;
    const blue = withRole(state, "live");
    return hasTraffic(state, blue?.id) || holderIn(state.traffic.wanted) !== id ? blue : undefined;
  }

  private async counted<V extends Verdict>(requests: number, round: Promise<V>): Promise<V> {
    const probes = this.session.probesOf(this.release);
    probes.begun += requests;
    const verdict = await round.finally(() => (probes.ended += requests));
    // One that has read a version was answered, whatever else was wrong with it.
    probes.failed += verdict.results.filter(({ passed, version }) => !passed && version === null).length;
    return verdict;
  }
}
