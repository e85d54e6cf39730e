// The outage clock: for how long the address has been failing since a switch. It waits for no lookup.
import { after, isDoneWithin } from "../system/deadline.js";
import { formatDuration } from "../system/durations.js";
import { greenOnTrial, label, pinOn } from "./model/queries.js";
import type { Release } from "./model/state.js";
import { readHolder } from "./observe.js";
import { probeAddress, rejection, type Verdict } from "./probe.js";
import { examFor, type Exam } from "./proof.js";
import type { Reader, Session } from "./session.js";

/** A round that is cut short to fit `maxOutage` still gets this long. */
const SHORTEST_ROUND_MS = 500;
/** And this long, while nothing has failed yet. */
const SHORTEST_FIRST_ROUND_MS = 5000;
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
    return this.outageMs > 0 && this.leftMs > 0 ? Math.min(intervalMs, Math.ceil(this.leftMs)) : intervalMs;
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
  return moving === "under way" && world.platform.movesByUp ? undefined : greenOnTrial(state);
}

/** A blue that fails is no reason to give up a move that has yet to land. */
async function isStillElsewhere(reader: Reader, session: Session, traffic: Traffic): Promise<boolean> {
  const { clock, platform } = session.world;
  const { id } = traffic.release;
  if (session.state.holder === id || session.moving === "done" || !platform.holder || !pinOn(session.state, id))
    return false;
  const reading = readHolder(reader);
  const waitMs = Math.max(SHORTEST_PAUSE_MS, Math.min(traffic.pauseMs(), traffic.leftMs));
  if (!(await isDoneWithin(clock, after(clock, waitMs), reading, reader.signal))) return false;
  const holder = await reading;
  return holder.kind !== "unknown" && !(holder.kind === "release" && holder.id === id);
}

/**
 * Makes the rounds whenever no step does: during a move, a hook, a lookup or a wait for the store. Once green has failed
 * for `maxOutage`, it raises the session's alarm, which cuts short whatever is being waited for.
 */
export async function watchBetweenSteps(session: Session, reader: Reader, traffic: Traffic): Promise<void> {
  const { clock } = session.world;
  const { release } = traffic;
  const exam = await examFor(reader, release);
  for (;;) {
    await clock.sleep(Math.max(SHORTEST_PAUSE_MS, traffic.pauseMs()), reader.signal);
    const { lastAt } = traffic;
    const isOurs = (): boolean => !traffic.isInUse && traffic.lastAt === lastAt;
    if (!isOurs()) continue;
    const round = greenToWatch(session) && (await traffic.probe(reader, exam));
    const isDown =
      round !== undefined &&
      round.kind !== "passed" &&
      !round.isEarlier &&
      !(await isStillElsewhere(reader, session, traffic));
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
