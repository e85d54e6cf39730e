// The loop: observe the world, let the pure decision choose a step, perform it, and repeat until nothing is left.
import { CutoverError, toCutoverError } from "../contracts/errors.js";
import { finish, withStateOfProduction, type Conclusion } from "./conclusion.js";
import { decide } from "./decision/decide.js";
import type { Step } from "./decision/step.js";
import { runInHand, type Goal, type Holder, type View } from "./decision/view.js";
import { greenOf, greenOnTrial } from "./model/queries.js";
import type { Run } from "./model/state.js";
import { observeHolder } from "./observe.js";
import { Traffic, watchBetweenSteps } from "./outage.js";
import { BRIEF_MS } from "./patience.js";
import { withSignal } from "./reader.js";
import { isFatal, type Session } from "./session.js";
import { addressCallHash } from "./steps/address.js";
import { stepContext } from "./steps/context.js";
import { perform } from "./steps/perform.js";
import { failRun, handleFailure } from "./steps/setback.js";
import { newStopRequest, withStopWatch } from "./stop-watch.js";

/** Far more than any run takes. It turns a fault in the decision into an error instead of an endless loop. */
const STEP_LIMIT = 5000;

async function askHolder(session: Session, run: Run | null, signal: AbortSignal): Promise<Holder> {
  const { patience, world, state } = session;
  const isRollingBack = run?.stop?.command === "rollback" || (run?.command === "rollback" && run.outcome === null);
  patience.isBrief = isRollingBack || greenOnTrial(state) !== undefined;
  const hasTime = patience.upTo(Infinity)() > 0;
  const holder = await observeHolder(withSignal(session, signal));
  session.holderReadAt = world.clock.now();
  // Elsewhere a rebuilt machine cannot be checked until a lookup says where it is.
  patience.isBrief = greenOnTrial(state) !== undefined || (isRollingBack && world.compute.keepsOwnAddress === true);
  if (holder.kind === "unknown" && hasTime && run?.outcome === null && (run.sent || run.command === "rollback"))
    world.emit({
      type: "warning",
      message: "The cloud did not say who has the address, so the run went by its checks.",
    });
  return holder;
}

async function take(session: Session, step: Exclude<Step, { kind: "finish" | "give-up" }>): Promise<void> {
  if (step.kind === "record") return session.record(step.entry);
  const { signal, patience, diagnostics } = session;
  try {
    await withStopWatch(session, step, async (own) => {
      // A failed machine's last output is fetched before the machine goes.
      if (step.kind === "destroy" || (step.kind === "hook" && step.hook === "onFailure"))
        await diagnostics.settled(own);
      await perform(stepContext(session, own), step);
    });
  } catch (thrown) {
    for (const cause of [signal, session.alarm]) cause.throwIfAborted();
    const error = toCutoverError(thrown);
    if (isFatal(error)) throw error;
    await handleFailure(session, step, error);
  }
  // What leads up to one move back shares one allowance.
  const leadsToMove = step.kind === "find-way-back" || (step.kind === "hook" && step.mayBeOvertaken);
  if (!leadsToMove && step.phase !== "forward" && session.state.run?.failure !== null) patience.renewGrace();
}

/** One call of `drive`. */
class Loop {
  private readonly addressCall: string;
  /** A record takes no time and moves nothing, so the cloud need not be asked again after one. */
  private knownHolder: Holder | null = null;
  private hasAskedBeforeTearDown = false;
  private watching: { release: string; ended: AbortController } | null = null;

  constructor(
    private readonly session: Session,
    private readonly goal: Goal,
  ) {
    this.addressCall = addressCallHash(session);
  }

  async run(): Promise<Conclusion> {
    try {
      for (let count = 0; count < STEP_LIMIT; count++) {
        const conclusion = await this.turn().catch((error: unknown) => this.recover(error));
        if (conclusion) return conclusion;
      }
    } finally {
      this.watching?.ended.abort("the run has ended");
    }
    throw new CutoverError("no-progress", `The run was stopped after ${STEP_LIMIT} steps.`, {
      hint: "Run `cutover resume`.",
    });
  }

  private async turn(): Promise<Conclusion | undefined> {
    const { session } = this;
    session.lifetime.throwIfAborted();
    const alarm = session.takeAlarm();
    if (alarm && greenOnTrial(session.state)) await failRun(session, alarm);
    this.watchGreen(greenOnTrial(session.state)?.id);
    session.signal.throwIfAborted();

    const looked = await this.look();
    session.alarm.throwIfAborted();
    if (!looked) return undefined;
    const { view, stop } = looked;
    const step = stop ?? decide(view);
    if (step.kind === "finish") return finish(session, view);
    if (step.kind === "give-up") throw step.error;
    if (step.kind === "move" && step.phase === "forward") this.watchGreen(step.release.id);
    const { signal, world } = session;
    const startedAt = world.clock.now();
    await take(session, step);
    const wasQuick = signal === session.signal && world.clock.now() - startedAt < BRIEF_MS;
    this.knownHolder = step.kind === "record" && wasQuick ? view.seen.holder : null;
    return undefined;
  }

  /** An alarm and a lease that ran out cut a turn short, but not the run. */
  private async recover(error: unknown): Promise<undefined> {
    const { session } = this;
    this.knownHolder = null;
    session.lifetime.throwIfAborted();
    if (session.alarm.aborted && error === session.alarm.reason) return undefined;
    await session.outlastLapse(error).catch((next: unknown) => {
      if (!session.alarm.aborted || next !== session.alarm.reason) throw next;
    });
    return undefined;
  }

  /** Undefined if a request to stop cut it short. */
  private look(): Promise<{ view: View; stop: Step | null } | undefined> {
    const { session, goal, addressCall } = this;
    const { world, state, leasedAt, facts, moments, doomed } = session;
    const { clock, config, router } = world;
    const run = runInHand(state, goal);
    const phase = run?.outcome !== null ? "clean-up" : run.failure ? "back" : "forward";
    return withStopWatch(session, { kind: "look", phase }, async (signal) => {
      const now = clock.now();
      const holder = this.knownHolder ?? (await this.askHolder(run, signal));
      // Read after the holder, so that next to no time passes between this and a record that commits the run.
      const request = run && (await newStopRequest(session, signal));
      const seen = {
        now,
        leasedAt,
        holder,
        facts,
        moments,
        doomed,
        addressCall,
        wallTime: clock.date().getTime(),
        random: clock.randomId(6),
      };
      const stop: Step | null = request && { kind: "record", phase, entry: { type: "stop-requested", request } };
      return { view: { state, goal, config, router, seen }, stop };
    });
  }

  /** A destroy asks once: from then on it is itself what changes the holder. */
  private async askHolder(run: Run | null, signal: AbortSignal): Promise<Holder> {
    if (run?.command !== "destroy") return askHolder(this.session, run, signal);
    if (this.hasAskedBeforeTearDown || run.failure || run.outcome !== null) return { kind: "nobody" };
    const holder = await askHolder(this.session, run, signal);
    this.hasAskedBeforeTearDown = true;
    return holder;
  }

  /** Keeps the outage clock running for this release, and for no other. */
  private watchGreen(id: string | undefined): void {
    const { session } = this;
    if (!session.isDriving || id === this.watching?.release) return;
    this.watching?.ended.abort("green is no longer on trial");
    const green = id === undefined ? undefined : greenOf(session.state);
    this.watching = green ? { release: green.id, ended: new AbortController() } : null;
    if (!green || !this.watching) return;
    session.traffic = new Traffic(session, green);
    const signal = AbortSignal.any([session.lifetime, this.watching.ended.signal]);
    watchBetweenSteps(session, session.traffic, signal).catch(() => undefined);
  }
}

export async function drive(session: Session, goal: Goal): Promise<Conclusion> {
  // What was cleaned up for an earlier run of this session says nothing about this one.
  for (const fact of session.facts)
    if (/^(swept|postponed|preflight|same|differs|confirmed|sealed) /.test(fact)) session.facts.delete(fact);
  session.doomed.clear();
  session.ruledOut.clear();
  const run = runInHand(session.state, goal);
  if (run?.failure) session.diagnostics.recall(run.id);
  session.isDriving = run !== null;
  session.reviewHurry();
  try {
    return await new Loop(session, goal).run();
  } catch (error) {
    throw run && !session.lifetime.aborted ? await withStateOfProduction(session, toCutoverError(error)) : error;
  } finally {
    session.isDriving = false;
    session.patience.isBrief = false;
    session.reviewHurry();
  }
}
