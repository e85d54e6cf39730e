// The outage clock: for how long the address has been failing since a switch. It waits for no lookup.
import { after, isDoneWithin } from "../system/deadline.js";
import { formatDuration } from "../system/durations.js";
import { greenOnTrial, label, withRole } from "./model/queries.js";
import type { Release } from "./model/state.js";
import { readHolder } from "./observe.js";
import { Patience } from "./patience.js";
import { probeAddress, probeForAny, rejection, wasNotAsked, type Verdict } from "./probe.js";
import { examFor, type Exam } from "./proof.js";
import { withSignal, type Reader } from "./reader.js";
import type { Session } from "./session.js";

/** A round that is cut short to fit `maxOutage` still gets this long. */
const SHORTEST_ROUND_MS = 500;
/** And this long, while nothing has failed yet. */
const SHORTEST_FIRST_ROUND_MS = 5000;
/** Before the round that settles it, once `maxOutage` is used up. */
const LAST_PAUSE_MS = 1000;
const SHORTEST_PAUSE_MS = 50;

export interface TrafficRound extends Verdict {
  /** The move has yet to spread: the address answers, but as another release. */
  isEarlier: boolean;
  /** The replies show that it is this release that answered, and not one of the same version. */
  isToldApart: boolean;
}

/** Rounds through the address, as one release. */
export class Traffic {
  outageMs = 0;
  /** When the last round ended. */
  lastAt: number;
  /** A step is making the rounds. */
  isInUse = false;
  private isFailing = false;

  constructor(
    private readonly session: Session,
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

  /** It does not count the round. */
  probe(reader: Reader, exam: Exam): Promise<TrafficRound> {
    const { slowestPassMs, world } = this.session;
    // A check that hangs must not hide an outage for its whole timeout, unless it is known to be slow or may be.
    const firstMs = Math.max(world.config.maxOutageMs, SHORTEST_FIRST_ROUND_MS, 4 * (slowestPassMs ?? Infinity));
    return probeTraffic(
      reader,
      this.release,
      exam,
      this.outageMs > 0 ? Math.max(SHORTEST_ROUND_MS, this.leftMs) : firstMs,
    );
  }
}

/** One round through the address, in which no other release may pass for this one. */
export async function probeTraffic(
  reader: Reader,
  release: Release,
  exam: Exam,
  limitMs = Infinity,
): Promise<TrafficRound> {
  const verdict = await probeAddress(reader, release.version, exam, { limitMs });
  const others = reader.state.releases.filter(({ id }) => id !== release.id);
  const versions = verdict.results.flatMap(({ version }) => version ?? []);
  const rivals = others.filter(({ version }) => versions.length === 0 || version === release.version);
  const isNamed = verdict.releases.includes(release.id);
  // An adopted machine answers with the id that it was built under.
  const named = isNamed || release.adopted ? undefined : rivals.find(({ id }) => verdict.releases.includes(id));
  if (named && verdict.kind === "passed") {
    return {
      ...verdict,
      kind: "failed",
      reason: `the reply names ${label(named)}`,
      isEarlier: true,
      isToldApart: false,
    };
  }
  const isOtherVersion = others.some(({ version }) => version !== release.version && versions.includes(version ?? ""));
  const { green } = reader.state.run ?? {};
  const hasRival = rivals.some(({ id, role }) => role === "live" || id === green);
  return { ...verdict, isEarlier: verdict.kind !== "passed" && isOtherVersion, isToldApart: isNamed || !hasRival };
}

/** Green, unless it is known not to be what the address leads to yet. An `up` may detach before it attaches. */
function greenToWatch({ state, world, moving }: Session): Release | undefined {
  return moving === "under way" && world.router.routesByUp ? undefined : greenOnTrial(state);
}

/**
 * Whose failure it is, while a move has not been seen to land: a blue that fails is no reason to give that move up. The
 * holder and blue itself are asked on the side, and an answer counts in the round in which it comes.
 */
class Blame {
  private readonly asking = new Map<string, Promise<unknown>>();
  private findings: { holder?: "green" | "elsewhere"; blue?: "passes" | "fails" } = {};

  constructor(
    private readonly session: Session,
    private readonly reader: Reader,
    private readonly traffic: Traffic,
  ) {}

  async isGreens(): Promise<boolean> {
    const { session, reader, traffic } = this;
    const { clock, router } = session.world;
    const { id } = traffic.release;
    if (session.state.holder === id || session.moving === "done") return true;
    const blue = withRole(session.state, "live");
    this.ask("holder", async () => {
      const holder = router.read && (await readHolder(reader));
      if (holder && holder.kind !== "unknown")
        this.findings.holder = holder.kind === "release" && holder.id === id ? "green" : "elsewhere";
    });
    this.ask("blue", async () => {
      const verdict = blue && (await probeForAny(reader, blue, await examFor(reader, blue)));
      if (verdict && !wasNotAsked(verdict)) this.findings.blue = verdict.kind === "passed" ? "passes" : "fails";
    });
    const waitMs = Math.max(SHORTEST_PAUSE_MS, Math.min(traffic.pauseMs(), traffic.leftMs));
    await isDoneWithin(clock, after(clock, waitMs), Promise.all(this.asking.values()), reader.signal);
    const { findings } = this;
    this.findings = {};
    if (findings.holder) return findings.holder === "green";
    // With nothing to go by, a rollback takes it that the release it is leaving is the one at fault.
    return findings.blue ? findings.blue === "passes" : session.state.run?.command !== "rollback";
  }

  private ask(what: string, question: () => Promise<void>): void {
    if (!this.asking.has(what))
      this.asking.set(
        what,
        question()
          .catch(() => undefined)
          .finally(() => this.asking.delete(what)),
      );
  }
}

/**
 * Makes the rounds whenever no step does: during a move, a hook, a lookup or a wait for the store. Once green has failed
 * for `maxOutage`, it raises the session's alarm, which cuts short whatever is being waited for.
 */
export async function watchBetweenSteps(session: Session, traffic: Traffic, signal: AbortSignal): Promise<void> {
  const { clock } = session.world;
  const { release } = traffic;
  // It holds nothing up, so its lookups have no part in the way back's allowance.
  const reader = Object.assign(withSignal(session, signal), {
    patience: Object.assign(new Patience(clock), { isBrief: true }),
  });
  const blame = new Blame(session, reader, traffic);
  const exam = await examFor(reader, release);
  for (;;) {
    await clock.sleep(Math.max(SHORTEST_PAUSE_MS, traffic.pauseMs()), reader.signal);
    const { lastAt } = traffic;
    const isOurs = (): boolean => !traffic.isInUse && traffic.lastAt === lastAt;
    if (!isOurs()) continue;
    const round = greenToWatch(session) && (await traffic.probe(reader, exam));
    const isDown = round !== undefined && round.kind !== "passed" && !round.isEarlier && (await blame.isGreens());
    if (!isOurs()) continue;
    traffic.count(isDown);
    traffic.forgive();
    if (!isDown || !greenToWatch(session)) continue;
    session.forgetPasses();
    if (traffic.leftMs > 0) continue;
    const message = `${label(release)} failed through the address for ${formatDuration(traffic.outageMs)}: ${round.reason}.`;
    session.raiseAlarm(rejection("failed-under-traffic", message, round, "rolled-back"));
    return;
  }
}
