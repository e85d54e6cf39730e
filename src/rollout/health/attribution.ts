// Decides whether green or blue is to blame when a round through the address fails while either may answer there.
import type { MachineStatus } from "../../contracts/platform.js";
import { isDoneWithin } from "../../system/deadline.js";
import { statusesOf } from "../machines/locate.js";
import { canonicalJson } from "../model/layout.js";
import { label, withRole } from "../model/queries.js";
import { isAllOn } from "../model/routing.js";
import type { Release } from "../model/state.js";
import { readRouting } from "../traffic/routing.js";
import { aside, type Reader } from "../world.js";
import { probeAddress, type TrafficRound } from "./probe-address.js";
import { probeForAny, probeForFault, probeKnownMachines } from "./probe-machines.js";
import { anyAnswerAt, suiteFor, type CheckSuite } from "./proof.js";
import { wasNotAsked, type Verdict } from "./round.js";

/**
 * A question to the cloud or to blue, which runs in the background so that it cannot hold up the rounds. An answer that
 * comes too late for one round is kept for the next round that asks.
 */
class SideQuestion<Answer> {
  private asking: Promise<unknown> | null = null;
  private answer: Answer | undefined;

  /** Asks, unless the previous question is still unanswered. Resolves when the open question is answered or fails. */
  ask(question: () => Promise<Answer | undefined>): Promise<unknown> {
    return (this.asking ??= question()
      .then((answer) => (this.answer = answer ?? this.answer))
      .catch(() => undefined)
      .finally(() => (this.asking = null)));
  }

  take(): Answer | undefined {
    const { answer } = this;
    this.answer = undefined;
    return answer;
  }
}

export interface AttributedRound extends TrafficRound {
  /** Blue's verdict, if it fails at its own machines. A failure at the address is then not held against green. */
  blue?: Verdict | undefined;
}

/** Wraps a round through the address, so that the monitor can count the requests that cutover itself sends. */
type Counter = (requests: number, round: Promise<Verdict>) => Promise<Verdict>;

/**
 * The HTTP checks that both releases have in common, since either may answer. Checks that are functions or commands are
 * left out. With none in common, any answer below 500 passes.
 */
function sharedSuite(green: CheckSuite, blue: CheckSuite): CheckSuite {
  const known = blue.checks.map(canonicalJson);
  const checks = green.checks.filter((check) => check.kind === "http" && known.includes(canonicalJson(check)));
  return { checks: checks.length > 0 ? checks : [anyAnswerAt()], endpoint: green.endpoint };
}

export class Attribution {
  private readonly hasGreenArrived = new SideQuestion<boolean>();
  private readonly doesBluePass = new SideQuestion<boolean>();
  private readonly blueFault = new SideQuestion<{ probe: typeof probeForFault; verdict: Verdict }>();
  private statuses: (MachineStatus | null)[] = [];
  private locating: Promise<unknown> | null = null;

  /** `sideWaitMs` is how long a round behind a balancer waits for a lookup, or for blue's checks. */
  constructor(
    private readonly green: Release,
    private readonly sideWaitMs: number,
  ) {}

  /**
   * Whether a failure at a floating IP is green's, while the move has not been seen to land. Blue may still be
   * answering, and a failing blue is no reason to give the move up. So green is blamed if the cloud says that it has
   * the address or, when the cloud does not say, if blue passes at its own machines. Undefined if neither answers
   * within `waitMs`.
   */
  async isGreensFailure(reader: Reader, waitMs: number): Promise<boolean | undefined> {
    const { clock, router } = reader.world;
    const blue = withRole(reader.state, "live");
    const asking = Promise.all([
      this.hasGreenArrived.ask(async () => {
        const routing = router.read && (await readRouting(reader));
        return routing && routing.kind !== "unknown" ? isAllOn(routing, this.green.id) : undefined;
      }),
      this.doesBluePass.ask(async () => {
        const verdict = blue && (await probeForAny(reader, blue, await suiteFor(reader, blue)));
        return verdict && !wasNotAsked(verdict) ? verdict.kind === "passed" : undefined;
      }),
    ]);
    await isDoneWithin(clock, waitMs, asking, reader.signal);
    const [hasArrived, doesBluePass] = [this.hasGreenArrived.take(), this.doesBluePass.take()];
    return hasArrived ?? doesBluePass;
  }

  /**
   * One round behind a balancer that sends traffic to both releases. Either may answer at the address, so green is also
   * checked at its own machines.
   */
  async sharedRound(
    reader: Reader,
    blue: Release,
    suite: CheckSuite,
    limitMs = Infinity,
    count: Counter = (_requests, round) => round,
  ): Promise<AttributedRound> {
    const { green } = this;
    const shared = sharedSuite(suite, await suiteFor(reader, blue));
    const [own, atAddress] = await Promise.all([
      this.locate(reader).then(() => probeKnownMachines(reader, green, suite, this.statuses, limitMs)),
      count(shared.checks.length, probeAddress(reader, null, shared, { limitMs })),
    ]);
    const rest = { isEarlier: false, isToldApart: false };
    const isGreenWell = own.kind === "passed" || wasNotAsked(own);
    const isNeitherVersion = atAddress.results.some(
      ({ version }) => version !== null && ![green, blue].some((one) => (one.version ?? version) === version),
    );
    if (isGreenWell && isNeitherVersion)
      return { ...atAddress, ...rest, kind: "failed", reason: `the address answers as neither release` };
    if (isGreenWell && atAddress.kind === "passed") {
      this.blueFault.take();
      return { ...atAddress, ...rest };
    }
    if (own.kind === "dead") return { ...own, ...rest, kind: "fatal" };
    // One failing machine of blue explains a failure at the address. If green fails at its own machines, it is excused
    // only when every machine of blue fails too.
    const fault = await this.faultOf(reader, blue, own.kind === "passed" ? probeForFault : probeForAny);
    const failure = isGreenWell ? { ...atAddress, kind: "failed" as const } : own;
    if (!fault) return { ...failure, ...rest };
    if (own.kind === "passed") return { ...own, ...rest, blue: fault };
    return {
      ...failure,
      ...rest,
      blue: fault,
      isEarlier: true,
      reason: `${failure.reason}, and ${label(blue)} fails too`,
    };
  }

  /** Green's machines are looked up once, since a machine behind a balancer keeps its address while it runs. */
  private async locate(reader: Reader): Promise<void> {
    if (this.locating) return;
    this.locating = statusesOf(aside(reader), this.green.machines).then((statuses) => (this.statuses = statuses));
    await isDoneWithin(reader.world.clock, this.sideWaitMs, this.locating, reader.signal);
  }

  /** Blue's failing verdict. Undefined if blue passes, cannot be asked, or does not answer in time. */
  private async faultOf(reader: Reader, blue: Release, probe: typeof probeForFault): Promise<Verdict | undefined> {
    const asking = this.blueFault.ask(async () => ({
      probe,
      verdict: await probe(aside(reader), blue, await suiteFor(reader, blue)),
    }));
    await isDoneWithin(reader.world.clock, this.sideWaitMs, asking, reader.signal);
    const answer = this.blueFault.take();
    const verdict = answer?.probe === probe ? answer.verdict : undefined;
    return verdict && verdict.kind !== "passed" && !wasNotAsked(verdict) ? verdict : undefined;
  }
}
