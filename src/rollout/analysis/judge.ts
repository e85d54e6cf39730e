// The analysis of one step, or of the watch. It runs beside the checks, which wait for none of it.
import type { AnalysisContext, Query, Reading, StepAnalysis } from "../../contracts/analysis.js";
import { invalid, messageOf } from "../../contracts/errors.js";
import { mask } from "../../system/secrets.js";
import { certain, hasTraffic, runOf, withRole } from "../model/queries.js";
import type { Release, State } from "../model/state.js";
import type { OwnProbes } from "../outage-clock.js";
import { aside, type Reader, type World } from "../world.js";
import { eValueOf, isAlarmingAsAWhole, NO_EVIDENCE, weigh, type Evidence } from "./evidence.js";
import { isCounted, Meter, NO_COUNTS, plus } from "./meter.js";
import { describeCounts, ruleOnCounts, ruleOnReading, worstOf, type Tally } from "./verdict.js";

const SHORTEST_WINDOW_MS = 100;
/** Queries are put this many times in a step, and no more often than rounds are made. */
const READINGS_PER_STEP = 10;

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
  await Promise.all(tries);
}

export class Judge {
  private readonly meter: Meter | null;
  private readonly tally: Tally;
  private readonly subject: AnalysisContext;
  /** Each query's last reading, and how many in a row have failed. */
  private readonly readings = new Map<Query, Reading & { failures: number }>();
  private countingFault: string | null = null;

  constructor(
    private readonly reader: Reader,
    green: Release,
    probes: OwnProbes,
  ) {
    const { world, state } = reader;
    const live = withRole(state, "live");
    const blue = hasTraffic(state, live?.id) ? live : undefined;
    const hasUseForCounts = blue !== undefined || world.config.maxErrorRate !== undefined;
    this.meter = hasUseForCounts && isCounted(world, green) ? new Meter(green, blue, probes, world) : null;
    const evidence = runOf(state).ramp?.evidence ?? NO_EVIDENCE;
    this.tally = { green: NO_COUNTS, blue: NO_COUNTS, evidence, isCompared: blue !== undefined };
    this.subject = contextFor(world, state, green.id, certain(green.version, "version"));
  }

  get hasWork(): boolean {
    return this.meter !== null || this.reader.world.config.analysis.length > 0;
  }

  /** Counts that come late have to be waited for, and so have further windows where one alone looks bad. */
  get overtimeMs(): number {
    const { meter, tally } = this;
    const lagMs = meter ? (this.reader.world.router.countLagMs ?? 0) : 0;
    return isAlarmingAsAWhole(tally, tally.evidence) ? 2 * lagMs : lagMs;
  }

  /** For the progress line. */
  get news(): string | null {
    return this.meter && `it has failed ${describeCounts(this.tally.green)}`;
  }

  get evidence(): Evidence {
    return this.tally.evidence;
  }

  /** Takes in one window. The first call only sets the start. */
  async count(signal: AbortSignal): Promise<void> {
    const { meter, tally } = this;
    try {
      const window = await meter?.read(aside(this.reader, signal));
      signal.throwIfAborted();
      if (!window) return;
      tally.evidence = weigh(tally.evidence, window);
      [tally.green, tally.blue] = [plus(tally.green, window.green), plus(tally.blue, window.blue)];
      this.countingFault = null;
    } catch (error) {
      signal.throwIfAborted();
      this.countingFault = messageOf(error);
    }
  }

  /** Resolves only once green has failed. */
  untilFailed(lengthMs: number, signal: AbortSignal): Promise<StepAnalysis> {
    const { clock, config } = this.reader.world;
    const repeat = async (pauseMs: number, look: () => Promise<void>): Promise<StepAnalysis> => {
      for (;;) {
        await clock.sleep(Math.max(pauseMs, config.intervalMs, SHORTEST_WINDOW_MS), signal);
        await look();
        const report = this.report(false);
        if (report.verdict === "fail") return report;
      }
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
    return this.report(true);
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
    const { meter, tally } = this;
    const readings = config.analysis.flatMap((query) => {
      const reading = this.readings.get(query);
      return reading ? { ...reading, name: mask(query.name) } : [];
    });
    const rulings = [
      ...(meter ? [ruleOnCounts(tally, config, isOver)] : []),
      ...readings
        .filter((one) => isOver || one.failures > config.failureLimit)
        .map((one) => ruleOnReading(one.name, one)),
    ];
    // Counts that stopped coming say nothing of the time since.
    if (this.countingFault !== null)
      rulings.push({ verdict: "inconclusive", reason: "its requests could not be counted" });
    const isCompared = meter !== null && tally.isCompared;
    return {
      weight: this.subject.weight,
      ...worstOf(rulings),
      green: meter && tally.green,
      blue: isCompared ? tally.blue : null,
      eValue: isCompared ? Number(eValueOf(tally.evidence).toPrecision(3)) : null,
      // JSON has no infinity.
      queries: readings.map(({ name, verdict, value }) => ({
        name,
        verdict,
        value: Number.isFinite(value) ? value : null,
      })),
    };
  }
}
