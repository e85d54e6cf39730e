// One process's hold on an environment: the lease, the end of the journal, and what it has seen since.
import type { StackOutputs } from "../contracts/engine.js";
import { codeOf, CutoverError, toCutoverError } from "../contracts/errors.js";
import type { Position } from "../contracts/journal.js";
import type { AcquireOptions, Lease } from "../contracts/lock.js";
import { after, isDoneWithin, persistently } from "../system/deadline.js";
import { Seen, type Observation } from "./decision/view.js";
import { Diagnostics } from "./diagnostics.js";
import type { Holds } from "./holds.js";
import { JournalWriter } from "./journal-writer.js";
import type { Entry } from "./model/entries.js";
import {
  greenOf,
  hasReached,
  holderOf,
  isGoingBack,
  isSwitchingTo,
  isTrafficInPlay,
  pauseOf,
  withRole,
} from "./model/queries.js";
import type { Release, State, StepTiming } from "./model/state.js";
import type { OutageClock, OwnProbes } from "./outage-clock.js";
import { BRIEF_MS, Patience } from "./patience.js";
import type { Reader, World } from "./world.js";

/** On the way back, a store that takes longer than this for one write is not waited for. */
const STORE_WAIT_MS = 1000;
const RETRY_MS = 500;

export type Progress = (detail: string) => void;

/** What a step has found, and the words that its line ends with. */
export type Finding = [observation: Observation, detail?: string | null];

export const DONE: Observation = { kind: "done" };

export class Session implements Reader {
  /** Aborted when the command is interrupted or has ended. */
  readonly lifetime: AbortSignal;
  /** Also aborted when the lease is lost. A lease that is regained brings a new one. */
  signal: AbortSignal;
  readonly leasedAt: number;
  readonly seen = new Seen();
  /** Hooks that the way back has not waited for, by key. */
  readonly runningHooks = new Map<string, Promise<string>>();
  /** The lifting of each hold, by its id. Nothing but the clean-up waits for one. */
  readonly liftings = new Map<number, Promise<void>>();
  readonly outputs = new Map<string, StackOutputs>();
  readonly unsealed = new Map<string, unknown>();
  readonly patience: Patience;
  readonly diagnostics: Diagnostics;
  /** The outage clock of the green that is on trial, or last was. */
  outage: OutageClock | null = null;
  routingReadAt = -Infinity;
  /** How far this process's move is, while it is at one. */
  moving: "under way" | "done" | null = null;
  /** It is taking the open run to its end, and not only cleaning up beside it. */
  isDriving = false;
  /** Of the steps that no record has yet. */
  timings: StepTiming[] = [];
  private readonly probes = new Map<string, OwnProbes>();
  private alarmed = new AbortController();
  private readonly ended = new AbortController();
  private readonly writer: JournalWriter;
  private hurriedFor: string | null = null;
  private waitsForStore: boolean;
  private regainedAt: number | null = null;
  private storeLeftMs: (() => number) | null = null;

  private constructor(
    readonly world: World,
    readonly holds: Holds,
    readonly lease: Lease,
    position: Position<State>,
    interruption: AbortSignal,
  ) {
    this.lifetime = AbortSignal.any([interruption, this.ended.signal]);
    this.signal = AbortSignal.any([this.lifetime, lease.lost]);
    this.leasedAt = world.clock.now();
    this.patience = new Patience(world.clock);
    this.diagnostics = new Diagnostics(world);
    this.writer = new JournalWriter(world, lease, position, this.lifetime);
    this.waitsForStore = isTrafficInPlay(position.state);
    this.seen.follow(position.state, position.state, this.leasedAt);
  }

  /** Takes the lease, fences out the last owner, runs `body`, and frees the lease. */
  static async run<T>(
    world: World,
    holds: Holds,
    options: AcquireOptions,
    body: (session: Session) => Promise<T>,
  ): Promise<T> {
    await world.prepareStore();
    const lease = await world.lock.acquire(options);
    let session: Session | undefined;
    try {
      const position = await fence(world, lease, options.signal);
      await world.engine.claim(position.seq);
      session = new Session(world, holds, lease, position, options.signal);
      return await body(session);
    } finally {
      session?.ended.abort("the command has ended");
      // The next owner must not find this one's engine still at work.
      await world.engine.close().finally(() => lease.release());
    }
  }

  /** With the records that the store does not have yet. */
  get state(): State {
    return this.writer.drafted.state;
  }

  /** For a result: what the store has, and where the address was last seen. */
  get standing(): State {
    return { ...this.writer.written.state, traffic: this.state.traffic };
  }

  /** Aborted, with the failure, when green has failed for too long while no step was watching it. */
  get alarm(): AbortSignal {
    return this.alarmed.signal;
  }

  /** What this process has sent through the address as the release, by whichever outage clock. */
  probesOf({ id }: Release): OwnProbes {
    const probes = this.probes.get(id) ?? { begun: 0, ended: 0, failed: 0 };
    this.probes.set(id, probes);
    return probes;
  }

  raiseAlarm(failure: CutoverError): void {
    this.alarmed.abort(failure);
  }

  takeAlarm(): CutoverError | null {
    const { aborted, reason } = this.alarm as { aborted: boolean; reason: CutoverError };
    if (aborted) this.alarmed = new AbortController();
    return aborted ? reason : null;
  }

  /**
   * Journals an entry, or throws if this process is no longer the one writer. On a way back that the journal already
   * allows for, it does not wait for a store that is down: the record follows once the store is back.
   */
  async record(entry: Entry): Promise<void> {
    const before = this.state;
    const wasBehind = this.writer.isBehind;
    this.writer.add(this.timings.length > 0 ? { ...entry, timings: this.timings } : entry);
    this.timings = [];
    this.waitsForStore ||= isTrafficInPlay(this.state);
    this.seen.follow(before, this.state, this.world.clock.now());
    this.reviewHurry();
    await (this.mayGoWithoutStore() ? this.tryStore(this.writer.catchUp(), wasBehind) : this.catchUp());
  }

  /** Waits until the store has every record. */
  async catchUp(): Promise<void> {
    while (this.writer.isBehind) {
      const { clock } = this.world;
      const writing = this.writer.catchUp();
      const cut = AbortSignal.any([this.signal, this.alarm]);
      await isDoneWithin(clock, Infinity, writing, cut).catch(async (error: unknown) => {
        if (!this.lifetime.aborted) await this.outlastLapse(error);
        // The result of a step that was interrupted is worth a moment, since it spares the next command a repair.
        else if (!(await isDoneWithin(clock, STORE_WAIT_MS, writing))) throw error;
      });
    }
  }

  /** Renews the lease just before a change to the cloud. No cloud takes a fencing token, and this is the nearest thing. */
  async assertOwner(): Promise<void> {
    const { lease, writer, world } = this;
    if (!this.mayGoWithoutStore()) {
      const cut = AbortSignal.any([this.signal, this.alarm]);
      const renewing = persistently(world.clock, world.config.switchDeadlineMs, cut, () => lease.renew());
      await isDoneWithin(world.clock, Infinity, renewing, cut);
    } else if (!writer.isBehind) {
      await this.tryStore(lease.renew(), false);
    }
    // After a pause, the lease's own timer may not have fired yet.
    if (lease.leftMs() <= 0) await world.clock.sleep(RETRY_MS, lease.lost);
    this.signal.throwIfAborted();
  }

  /**
   * Rethrows anything but a lease that ran out. That one is taken up again if nobody else has it, and a rollback or a
   * run that has touched traffic waits for the store to come back.
   */
  async outlastLapse(error: unknown): Promise<void> {
    if (codeOf(error) !== "lease-lost" || !toCutoverError(error).transient) throw error;
    const { lease, world, lifetime } = this;
    const { clock, config } = world;
    if (!this.signal.aborted) return;
    // A store that is too slow to keep a lease in is one long outage, and not many short ones.
    if (this.regainedAt !== null && clock.now() - this.regainedAt >= 2 * config.leaseMs) this.storeLeftMs = null;
    this.regainedAt = null;
    const outageLeftMs = (this.storeLeftMs ??= after(clock, config.switchDeadlineMs));
    const leftMs = this.waitsForStore ? outageLeftMs : after(clock, Math.min(BRIEF_MS, outageLeftMs()));
    const cut = AbortSignal.any([lifetime, this.alarm]);
    while (lease.lost.aborted) {
      if (leftMs() <= 0) throw error;
      await isDoneWithin(clock, leftMs, lease.regain(), cut).catch((fault: unknown) => {
        cut.throwIfAborted();
        if (!toCutoverError(fault).transient) throw fault;
        return clock.sleep(RETRY_MS, cut);
      });
    }
    lifetime.throwIfAborted();
    this.signal = AbortSignal.any([lifetime, lease.lost]);
    this.regainedAt = clock.now();
    this.seen.forgetPasses();
    this.patience.renewGrace();
  }

  /** While traffic has to go to an earlier release, every wait is cut short. This begins or ends that, by the state. */
  reviewHurry(): void {
    const { state, patience, world, lease } = this;
    const { maxOutageMs, leaseMs } = world.config;
    const cause = causeForHurry(state, this.isDriving);
    if (cause === this.hurriedFor) return;
    this.hurriedFor = cause;
    if (cause === null) return patience.endHurry();
    const outage = cause === "back" && this.outage?.release.id === state.run?.green ? this.outage : null;
    const ms = cause === "rollback" ? Math.max(maxOutageMs, 2 * BRIEF_MS) : (outage?.allowanceMs ?? maxOutageMs);
    patience.beginHurry(ms, () => (cause === "back" ? lease.leftMs() - leaseMs / 6 : Infinity));
  }

  private mayGoWithoutStore(): boolean {
    // Only what the store has can warn a successor.
    const { run } = this.writer.written.state;
    return this.hurriedFor === "back" && run?.wayBack !== undefined && !pauseOf(run) && run.id === this.state.run?.id;
  }

  private async tryStore(call: Promise<void>, isKnownDown: boolean): Promise<void> {
    const leftMs = this.patience.upTo(isKnownDown ? 0 : STORE_WAIT_MS);
    await isDoneWithin(this.world.clock, leftMs, call).catch((error: unknown) => {
      if (codeOf(error) === "lease-lost" && !toCutoverError(error).transient) throw error;
    });
  }

  /** Shows and times one step. */
  async step(step: string, title: string, body: (progress: Progress) => Promise<Finding>): Promise<Observation> {
    const { emit, clock } = this.world;
    const startedAt = clock.now();
    const finish = (ok: boolean, detail: string | null): void => {
      const durationMs = Math.round(clock.now() - startedAt);
      this.timings.push({ name: step, durationMs });
      emit({ type: "step-finished", step, title, ok, durationMs, detail });
    };
    emit({ type: "step-started", step, title });
    try {
      const [observation, detail = null] = await body((text) => emit({ type: "step-progress", step, detail: text }));
      finish(true, detail);
      return observation;
    } catch (error) {
      finish(false, null);
      throw error;
    }
  }
}

/** What a step works with. Its signal is also aborted by a request to stop, where the step can be cut short. */
export interface StepContext extends Reader {
  readonly session: Session;
}

/** Why the address has to move to an earlier release without delay, if it has to. */
function causeForHurry(state: State, isDriving: boolean): "back" | "rollback" | "repair" | null {
  const { run, traffic } = state;
  const holder = holderOf(state);
  const live = withRole(state, "live");
  if (state.switch?.purpose === "repair" && holder !== live?.id) return "repair";
  if (!isDriving || run?.outcome !== null) return null;
  if (isGoingBack(state))
    return live && (holder !== live.id || (hasReached(run, "sent") && traffic.inDoubt)) ? "back" : null;
  const isReady = greenOf(state)?.role === "standby" || isSwitchingTo(state, run.green);
  return run.command === "rollback" && !run.failure && isReady && holder !== run.green ? "rollback" : null;
}

/**
 * The lease is renewed between reading the journal's end and appending to it. So either a later owner's fence comes
 * first and this one collides, or it comes second and this owner's next record does.
 */
async function fence({ journal, clock, actor }: World, lease: Lease, signal: AbortSignal): Promise<Position<State>> {
  for (;;) {
    signal.throwIfAborted();
    const end = await journal.read();
    await lease.regain();
    const position = await journal.append(
      end,
      end ? { type: "fence", by: actor } : { type: "opened", environmentId: clock.randomId(8) },
    );
    if (position) return position;
  }
}

/** The store has failed, or this process may no longer write to it. That says nothing about a release. */
export function isFatal(error: CutoverError): boolean {
  return /^(store-|journal-|lease-lost$|newer-format$)/.test(error.code);
}
