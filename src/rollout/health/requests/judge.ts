// The analysis of one step, or of the watch. It runs beside the checks, which wait for none of it.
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
/** Queries are put this many times in a step, and no more often than rounds are made. */
const READINGS_PER_STEP = 10;
/** A verdict waits no longer for blue's second answer. */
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

/** A cloud that will not give its counts would let every release through. */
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

/** Before anything is built: a query that its server refuses would make every step inconclusive. */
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

/** For how long green has had all the traffic. Only a blue's record has the time. */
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
  private hasAskedBlue = false;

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
    // A move lands before it is journalled. Unless there were steps, the requests and probes from before that are the watch's too.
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

  /** Counts that come late are waited for. So are further windows where one alone looks bad, and requests that may hang. */
  get overtimeMs(): number {
    const { meter, card } = this;
    const { world } = this.reader;
    if (!meter) return 0;
    // Where blue had no visitors, there would be nothing to wait for.
    const isDue = card.isCompared || world.config.maxErrorRate !== undefined || Boolean(card.baseline?.counts.requests);
    const lagMs = isDue ? countLagMs(world, this.green) : 0;
    const lookMs = 2 * Math.max(world.config.intervalMs, SHORTEST_WINDOW_MS);
    const { suspenseMs, needsAnotherWindow } = card;
    return lagMs + suspenseMs + (needsAnotherWindow ? lagMs : 0) + (needsAnotherWindow || suspenseMs > 0 ? lookMs : 0);
  }

  /** For the progress line. */
  get news(): string | null {
    return this.meter && `it has failed ${describeCounts(this.card.counts.green)}`;
  }

  get evidence(): Evidence {
    return this.card.evidence;
  }

  /** Takes in one window. */
  async count(signal: AbortSignal): Promise<void> {
    const { meter, card } = this;
    if (!meter) return;
    const reader = aside(this.reader, signal);
    try {
      const [window] = await Promise.all([meter.read(reader), this.hasAskedBlue || this.askBlue(reader)]);
      card.take(window, reader.world.clock.now() - this.startAt - countLagMs(reader.world, this.green));
      this.countingFault = null;
      // A blue that did not answer may by now, and its own open requests have grown older.
      if (card.needsBaseline && (card.suspenseMs > 0 || card.rule(false).verdict === "fail"))
        await isDoneWithin(reader.world.clock, SECOND_ASK_MS, this.askBlue(reader), signal);
      signal.throwIfAborted();
    } catch (error) {
      signal.throwIfAborted();
      this.countingFault = messageOf(error);
    }
  }

  /** Reads what blue was like, where it has no share. If it does not answer, green is judged without. */
  private async askBlue(reader: Reader): Promise<void> {
    const blue = withRole(reader.state, "live");
    this.hasAskedBlue = true;
    if (!blue || this.card.isCompared || !isCounted(reader.world, blue)) return;
    const history = await readHistory(reader, blue).catch(() => null);
    const idleMs = sinceSwitchMs(reader, this.green);
    const servedMs = reader.world.clock.date().getTime() - Date.parse(blue.since) - idleMs;
    if (history) this.card.baseline = baselineOf(history, servedMs, idleMs);
  }

  /** Null unless green has failed by now. */
  get failure(): StepAnalysis | null {
    const report = this.report(false);
    return report.verdict === "fail" ? report : null;
  }

  /** Resolves only once green has failed. */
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
      repeat(lengthMs / READINGS_PER_STEP, () => this.ask(signal)),
    ]);
  }

  /** The step is over. A query that has no answer is put again a few times. */
  async conclude(): Promise<StepAnalysis> {
    const { world, signal } = this.reader;
    const { clock, config, emit } = world;
    await Promise.all([this.count(signal), this.ask(signal)]);
    for (
      let tries = 0;
      tries < config.failureLimit && [...this.readings.values()].some(({ fault }) => fault);
      tries++
    ) {
      await clock.sleep(config.intervalMs, signal);
      await this.ask(signal);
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

  private async ask(signal: AbortSignal): Promise<void> {
    const { analyst, config } = this.reader.world;
    const asking = config.analysis.map(async (query) => {
      const reading = await analyst.read(query, this.subject, signal);
      const failures = reading.verdict === "fail" ? (this.readings.get(query)?.failures ?? 0) + 1 : 0;
      this.readings.set(query, { ...reading, failures });
    });
    await Promise.all(asking);
  }

  /** Until the step is over, a query may be out of bounds `failureLimit` times in a row. */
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
    // Counts that stopped coming say nothing of the time since.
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
