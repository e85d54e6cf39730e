// Judges green's real requests and the config's queries, at one share or during the watch. The judge runs beside the
// checks, which never wait for it.
import type { AnalysisContext, Query, Reading, StepAnalysis } from "../../../contracts/analysis.js";
import { hasCode, invalid, messageOf } from "../../../contracts/errors.js";
import { isDoneWithin } from "../../../system/deadline.js";
import { mask } from "../../../system/secrets.js";
import { certain, hasTraffic, label, runOf, withRole } from "../../model/queries.js";
import type { Release, State } from "../../model/state.js";
import { aside, type Reader, type World } from "../../world.js";
import type { OwnProbes } from "../monitor.js";
import { baselineOf } from "./baseline.js";
import type { Evidence } from "./evidence.js";
import { countLagMs, isCounted, Meter, passingMs, readHistory } from "./meter.js";
import { Scorecard } from "./scorecard.js";
import { describeCounts, ruleOnReading, worstOf } from "./verdict.js";

const SHORTEST_WINDOW_MS = 100;
/** How many times each query is run during one share or watch, though never more often than the rounds. */
const READINGS_PER_STEP = 10;
/** The longest that a verdict waits when blue's history is read again. */
const SECOND_ASK_MS = 2000;

function contextFor({ config }: World, state: State | null, release: string, version: string): AnalysisContext {
  const blue = state && withRole(state, "live");
  const { app, environment } = config;
  const weight = state?.traffic.seen[release] ?? 0;
  return {
    app,
    environment,
    version,
    release,
    weight,
    blue: blue ? { release: blue.id, version: blue.version } : null,
  };
}

/** Refuses the deploy if the cloud denies access to its request counts, since every release would then go unjudged. */
async function tryCounting(reader: Reader): Promise<void> {
  const { world, state, signal } = reader;
  const { config } = world;
  const live = withRole(state, "live");
  const isJudged = config.maxErrorRate !== false && (config.watchMs > 0 || config.steps.length > 0);
  if (!live || !isJudged || countLagMs(world, config) === 0) return;
  await readHistory(aside(reader), live).catch((error: unknown) => {
    signal.throwIfAborted();
    if (!hasCode(error, "cloud-denied")) return;
    const hint = "Allow that, or set `maxErrorRate: false` to deploy without judging real requests.";
    throw invalid("counting-denied", `Real requests cannot be counted. ${messageOf(error)}`, hint);
  });
}

/**
 * Tries the queries and the counting before anything is built. A query that its server refuses would make every share
 * inconclusive.
 */
export async function tryQueries(reader: Reader, release: string, version: string): Promise<void> {
  const { world, state, signal } = reader;
  const tries = world.config.analysis.map(async (query) => {
    if ("run" in query) return;
    const { fault, reason } = await world.analyst.read(query, contextFor(world, state, release, version), signal);
    const message = `The analysis "${query.name}" cannot be made: ${reason ?? ""}.`;
    if (fault === "refused") throw invalid("query-refused", message, "Correct its `query`, `prometheus` or `headers`.");
    if (fault) world.emit({ type: "warning", message });
  });
  await Promise.all([...tries, tryCounting(reader)]);
}

/**
 * For how long green has had all the traffic. Only blue's record has the time of the switch, so without a blue this is
 * an estimate.
 */
function sinceSwitchMs({ world, state }: Reader, green: Release): number {
  const at = withRole(state, "live")?.lostAddressAt;
  if (!at && green.service) return passingMs(world);
  return Math.max(0, world.clock.date().getTime() - Date.parse(at ?? runOf(state).startedAt));
}

export class Judge {
  private readonly meter: Meter | null;
  private readonly card: Scorecard;
  private readonly subject: AnalysisContext;
  /** When green got its present share, by the world's clock. */
  private readonly startAt: number;
  /** Each query's last reading, and how many in a row have failed. */
  private readonly readings = new Map<Query, Reading & { failures: number }>();
  private countingFault: string | null = null;
  private hasTriedBaseline = false;

  constructor(
    private readonly reader: Reader,
    private readonly green: Release,
    probes: OwnProbes,
  ) {
    const { world, state } = reader;
    const { ramp } = runOf(state);
    const live = withRole(state, "live");
    const blue = hasTraffic(state, live?.id) ? live : undefined;
    this.startAt = world.clock.now() - (blue ? 0 : sinceSwitchMs(reader, green));
    // A move lands before it is journalled, so the watch also counts the requests and checks from shortly before its
    // start. After a share it does not, since those requests have been judged already.
    const [from, settled] =
      blue || ramp?.passed
        ? [this.startAt, { requests: probes.ended, errors: probes.failed }]
        : [this.startAt - passingMs(world) - (state.traffic.lastMoveMs ?? 0), { requests: 0, errors: 0 }];
    const isMetered = world.config.maxErrorRate !== false && isCounted(world, green);
    this.meter = isMetered ? new Meter(green, blue, probes, from, settled) : null;
    this.card = new Scorecard(world.config, blue !== undefined, ramp?.evidence);
    this.subject = contextFor(world, state, green.id, certain(green.version, "version"));
  }

  get hasWork(): boolean {
    return this.meter !== null || this.reader.world.config.analysis.length > 0;
  }

  /**
   * How much longer to watch than planned. The judge waits for counts that come late, for another window if a single
   * one looks bad, and for open requests that may be hanging.
   */
  get overtimeMs(): number {
    const { meter, card } = this;
    const { world } = this.reader;
    if (!meter) return 0;
    // Late counts are not worth waiting for on a site where blue had no visitors, unless the config sets
    // `maxErrorRate`.
    const isDue = card.isCompared || world.config.maxErrorRate !== undefined || Boolean(card.baseline?.counts.requests);
    const lagMs = isDue ? countLagMs(world, this.green) : 0;
    const lookMs = 2 * Math.max(world.config.intervalMs, SHORTEST_WINDOW_MS);
    const { suspenseMs, needsAnotherWindow } = card;
    return lagMs + suspenseMs + (needsAnotherWindow ? lagMs : 0) + (needsAnotherWindow || suspenseMs > 0 ? lookMs : 0);
  }

  /** Green's counts so far, for the progress line. */
  get news(): string | null {
    return this.meter && `it has failed ${describeCounts(this.card.counts.green)}`;
  }

  get evidence(): Evidence {
    return this.card.evidence;
  }

  /** Reads the requests since the last call, and adds them to the scorecard. */
  async count(signal: AbortSignal): Promise<void> {
    const { meter, card } = this;
    if (!meter) return;
    const reader = aside(this.reader, signal);
    try {
      const [window] = await Promise.all([meter.read(reader), this.hasTriedBaseline || this.readBaseline(reader)]);
      card.take(window, reader.world.clock.now() - this.startAt - countLagMs(reader.world, this.green));
      this.countingFault = null;
      // Read blue again before green is blamed. A blue that did not answer may do so now, and its open requests have
      // grown older, which may show that long waits are usual.
      if (card.needsBaseline && (card.suspenseMs > 0 || card.rule(false).verdict === "fail"))
        await isDoneWithin(reader.world.clock, SECOND_ASK_MS, this.readBaseline(reader), signal);
      signal.throwIfAborted();
    } catch (error) {
      signal.throwIfAborted();
      this.countingFault = messageOf(error);
    }
  }

  /**
   * Reads blue's earlier requests as the baseline, if blue has no traffic now. If blue does not answer, green is judged
   * without a baseline.
   */
  private async readBaseline(reader: Reader): Promise<void> {
    const blue = withRole(reader.state, "live");
    this.hasTriedBaseline = true;
    if (!blue || this.card.isCompared || !isCounted(reader.world, blue)) return;
    const history = await readHistory(reader, blue).catch(() => null);
    const idleMs = sinceSwitchMs(reader, this.green);
    const servedMs = reader.world.clock.date().getTime() - Date.parse(blue.since) - idleMs;
    if (history) this.card.baseline = baselineOf(history, servedMs, idleMs);
  }

  /** The analysis if green has already failed, and otherwise null. */
  get failure(): StepAnalysis | null {
    const report = this.report(false);
    return report.verdict === "fail" ? report : null;
  }

  /** Keeps counting and querying, and resolves only if green fails. */
  untilFailed(lengthMs: number, signal: AbortSignal): Promise<StepAnalysis> {
    const { clock, config } = this.reader.world;
    const repeat = async (pauseMs: number, look: () => Promise<void>): Promise<StepAnalysis> => {
      do {
        await clock.sleep(Math.max(pauseMs, config.intervalMs, SHORTEST_WINDOW_MS), signal);
        await look();
      } while (!this.failure);
      return this.report(false);
    };
    return Promise.race([
      repeat(0, () => this.count(signal)),
      repeat(lengthMs / READINGS_PER_STEP, () => this.runQueries(signal)),
    ]);
  }

  /** Gives the final verdict when the time is up. A query that got no answer is retried a few times first. */
  async conclude(): Promise<StepAnalysis> {
    const { world, signal } = this.reader;
    const { clock, config, emit } = world;
    await Promise.all([this.count(signal), this.runQueries(signal)]);
    for (
      let tries = 0;
      tries < config.failureLimit && [...this.readings.values()].some(({ fault }) => fault);
      tries++
    ) {
      await clock.sleep(config.intervalMs, signal);
      await this.runQueries(signal);
    }
    const warn = (message: string): void => emit({ type: "warning", message });
    if (this.countingFault !== null) warn(`Requests could not be counted. ${this.countingFault}`);
    for (const [{ name }, { verdict, reason }] of this.readings)
      if (verdict === "inconclusive") warn(`The analysis "${name}" gave no verdict: ${reason ?? ""}.`);
    const report = this.report(true);
    const { concern } = this.card;
    if (concern !== null && report.verdict !== "fail") warn(`${label(this.green)} fails real requests: ${concern}.`);
    return report;
  }

  private async runQueries(signal: AbortSignal): Promise<void> {
    const { analyst, config } = this.reader.world;
    const asking = config.analysis.map(async (query) => {
      const reading = await analyst.read(query, this.subject, signal);
      const failures = reading.verdict === "fail" ? (this.readings.get(query)?.failures ?? 0) + 1 : 0;
      this.readings.set(query, { ...reading, failures });
    });
    await Promise.all(asking);
  }

  /** Until the time is up, a query may be out of bounds `failureLimit` times in a row. */
  private report(isOver: boolean): StepAnalysis {
    const { config } = this.reader.world;
    const { meter, card } = this;
    const readings = config.analysis.flatMap((query) => {
      const reading = this.readings.get(query);
      return reading ? { ...reading, name: mask(query.name) } : [];
    });
    const rulings = [
      ...(meter ? [card.rule(isOver)] : []),
      ...readings
        .filter((one) => isOver || one.failures > config.failureLimit)
        .map((one) => ruleOnReading(one.name, one)),
    ];
    // If the counts have stopped coming, the earlier ones say nothing about the time since.
    if (this.countingFault !== null)
      rulings.push({ verdict: "inconclusive", reason: "its requests could not be counted" });
    return {
      weight: this.subject.weight,
      ...worstOf(rulings),
      ...(meter ? card.counts : { green: null, blue: null, eValue: null }),
      // JSON has no infinity.
      queries: readings.map(({ name, verdict, value }) => ({
        name,
        verdict,
        value: Number.isFinite(value) ? value : null,
      })),
    };
  }
}
