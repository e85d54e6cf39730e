// Adds up the requests at one share, or during the watch, and rules on them. It reads nothing itself.
import type { Counts, StepAnalysis, Totals } from "../../../contracts/analysis.js";
import type { Judging } from "../../../contracts/config.js";
import {
  FEWEST_ERRORS,
  isMuchWorse,
  muchWorseRate,
  NO_BASELINE,
  TOLERATED,
  toleratedRate,
  type Baseline,
} from "./baseline.js";
import { eValueOf, isAlarmingAsAWhole, NO_EVIDENCE, weigh, type Evidence } from "./evidence.js";
import { describeBoth, describeCounts, ruleOnCounts, worstOf, type Ruling } from "./verdict.js";
import {
  ENOUGH_REQUESTS,
  hangLimits,
  LEAST,
  NO_TRAFFIC,
  trafficOf,
  usualWaitMs,
  withHangs,
  type HangLimits,
  type Traffic,
} from "./waits.js";

/** While blue serves beside it, a rate of 4xx up to this is never held against green. */
const TOLERATED_4XX = 0.05;
/**
 * Successes have all but vanished if fewer than `fraction` of those that were due have come, and at least `due` were
 * due.
 */
const VANISHED = { fraction: 0.1, due: 20 };
const LONGEST_OVERTIME_MS = 70_000;

function only4xx({ requests, clientErrors }: Totals): Counts {
  return { requests, errors: clientErrors };
}

function onlyWaits({ requests, answeredMs, leftMs, openMs }: Traffic): Counts {
  const unanswered = leftMs.length + openMs.length;
  return { requests: requests + unanswered, errors: answeredMs.length + unanswered };
}

function isNearlyAll4xx({ requests, clientErrors }: Totals): boolean {
  return clientErrors >= VANISHED.due && clientErrors >= (1 - VANISHED.fraction) * requests;
}

export class Scorecard {
  /** Blue's earlier requests, which green is compared with when blue has no traffic now. */
  baseline: Baseline | null = null;
  private green = NO_TRAFFIC;
  private blue = NO_TRAFFIC;
  private servedMs = 0;
  /** How many windows in a row have left green looking much worse than the blue beside it. */
  private strikes = 0;

  constructor(
    private readonly rules: Pick<Judging, "maxErrorRate" | "minRequests">,
    /** Blue has traffic too, so the two are compared over the same time. */
    readonly isCompared: boolean,
    public evidence: Evidence = NO_EVIDENCE,
  ) {}

  /** Adds the requests since the last call. Green has had its share for `servedMs`. */
  take(window: { green: Traffic; blue: Traffic }, servedMs: number): void {
    this.evidence = weigh(this.evidence, window);
    this.green = trafficOf([this.green, window.green], window.green.openMs);
    this.blue = trafficOf([this.blue, window.blue], window.blue.openMs);
    this.servedMs = servedMs;
    this.strikes = this.isCompared && this.fault(this.limits) !== null ? this.strikes + 1 : 0;
  }

  get counts(): Pick<StepAnalysis, "blue" | "eValue"> & { green: Counts } {
    const bare = ({ requests, errors }: Counts): Counts => ({ requests, errors });
    const { limits, isCompared } = this;
    return {
      green: bare(withHangs(this.green, limits)),
      blue: isCompared ? bare(withHangs(this.blue, limits)) : (this.baseline?.counts ?? null),
      eValue: isCompared ? Number(eValueOf(this.evidence).toPrecision(3)) : null,
    };
  }

  /** Whether green has had errors or unanswered requests that blue's history might excuse. */
  get needsBaseline(): boolean {
    const { errors, clientErrors, leftMs, openMs } = this.green;
    return leftMs.length + openMs.length > 0 || (this.baseline === null && errors + clientErrors > 0);
  }

  /** Green looks bad, but on the evidence of too few windows to fail it. */
  get needsAnotherWindow(): boolean {
    return this.strikes === 1 || isAlarmingAsAWhole({ green: this.green, blue: this.blue }, this.evidence);
  }

  /** How long to wait to learn whether green's open requests hang. It is 0 unless their hanging would fail green. */
  get suspenseMs(): number {
    const { limits, green, before } = this;
    const waiting = green.openMs.length;
    if (waiting === 0) return 0;
    // The open requests are suspect if they have waited longer than usual, or if there are far more of them than usual.
    const usually = [before, { ...green, openMs: [], leftMs: [] }].map((one) => toleratedRate(onlyWaits(one)));
    const isInSuspense =
      this.fault({ ...limits, openMs: usualWaitMs(green, before) }) !== null ||
      isMuchWorse({ requests: green.requests + waiting, errors: waiting }, Math.max(...usually));
    return isInSuspense ? Math.min(limits.openMs, LONGEST_OVERTIME_MS) : 0;
  }

  /** The text of a warning for a green that fails visitors, but goes on because nothing shows that blue did better. */
  get concern(): string | null {
    const green = withHangs(this.green, this.limits);
    if (this.isCompared || typeof this.rules.maxErrorRate === "number") return null;
    const { counts } = this.baseline ?? NO_BASELINE;
    if (counts.requests > 0)
      return isMuchWorse(green, TOLERATED.unknown) ? `${describeBoth(green, counts)}, so it is not much worse` : null;
    const alone = "and there are no earlier requests to compare with";
    if (green.errors >= FEWEST_ERRORS) return `it failed ${describeCounts(green)}, ${alone}`;
    return isNearlyAll4xx(green) ? `it answered 4xx to ${describeCounts(only4xx(green))}, ${alone}` : null;
  }

  /** Until `isOver`, only the verdict "fail" is final. */
  rule(isOver: boolean): Ruling {
    const { limits, evidence, isCompared } = this;
    const tally = { green: withHangs(this.green, limits), blue: withHangs(this.blue, limits), evidence, isCompared };
    const ruling = ruleOnCounts(tally, this.rules, isOver);
    const reason = ruling.verdict === "fail" ? null : this.fault(limits);
    if (reason === null) return ruling;
    // The two releases are not read at the same instant, so a burst that hits both can show in one of them first.
    return worstOf([ruling, { verdict: isCompared && this.strikes < 2 ? "inconclusive" : "fail", reason }]);
  }

  private get before(): Traffic {
    return this.isCompared ? this.blue : (this.baseline ?? NO_BASELINE).traffic;
  }

  private get limits(): HangLimits {
    return hangLimits(this.green, this.before);
  }

  /** The reason why the totals show green to be much worse than blue, or null if they do not. */
  private fault(limits: HangLimits): string | null {
    return this.faultOfOutcomes(limits) ?? this.faultOfWaits();
  }

  /**
   * Catches a green whose visitors give up waiting. A few slow pages on blue make a long wait count as usual, but that
   * must not excuse a green that most visitors give up on.
   */
  private faultOfWaits(): string | null {
    const { green, before } = this;
    const gaveUp = green.leftMs.filter((ms) => ms >= LEAST.compared.leftMs).length;
    const left = { requests: green.requests + gaveUp, errors: gaveUp };
    const tolerated = Math.max(TOLERATED.unknown, muchWorseRate(onlyWaits(before)));
    if (before.requests < ENOUGH_REQUESTS || !isMuchWorse(left, tolerated)) return null;
    return `its visitors gave up waiting for ${describeCounts(left)}, and far fewer had to wait for the release before it`;
  }

  private faultOfOutcomes(limits: HangLimits): string | null {
    const green = withHangs(this.green, limits);
    const hangs = green.hung > 0 ? `. Of its failures, ${green.hung} had no answer for too long` : "";
    if (this.isCompared) {
      const blue = withHangs(this.blue, limits);
      if (green.hung > 0 && isMuchWorse(green, muchWorseRate(blue))) return describeBoth(green, blue) + hangs;
      const isWorse = isMuchWorse(only4xx(green), Math.max(TOLERATED_4XX, muchWorseRate(only4xx(blue))));
      return isWorse ? describeBoth(only4xx(green), only4xx(blue), "answered 4xx to") : null;
    }
    const { counts, tolerated, successesPerMs } = this.baseline ?? NO_BASELINE;
    const { maxErrorRate } = this.rules;
    if (isMuchWorse(green, typeof maxErrorRate === "number" ? maxErrorRate : tolerated))
      return (counts.requests > 0 ? describeBoth(green, counts) : `it failed ${describeCounts(green)}`) + hangs;
    // Catches a green that answers 4xx to nearly everything. A scanner also causes many 4xx, but takes no success away.
    // So green's successes are compared with the number that blue would have had in the same time.
    const [successes, due] = [green.requests - green.errors - green.clientErrors, successesPerMs * this.servedMs];
    if (!isNearlyAll4xx(green) || due < VANISHED.due || successes > VANISHED.fraction * due) return null;
    return `it answered 4xx to ${describeCounts(only4xx(green))}, and had ${successes} successes where the release before it would have had about ${Math.round(due)}`;
  }
}
