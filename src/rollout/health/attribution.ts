// Whose failure it is when the address fails while two releases may answer there. The monitor asks this in each such round.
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

/** A question that is asked beside the rounds, which do not wait long for it. Its answer counts in the round in which it comes. */
class SideQuestion<Answer> {
  private asking: Promise<unknown> | null = null;
  private answer: Answer | undefined;

  /** Asks, unless the last question is still out. Resolves when that has been answered, or has failed. */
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
  /** Set where blue fails at its own machines. What fails then is not held against green. */
  blue?: Verdict | undefined;
}

/** Is given a round through the address, and the number of its requests. */
type Counter = (requests: number, round: Promise<Verdict>) => Promise<Verdict>;

/** What both releases can be asked. A function is left out, since it cannot be told which of them will answer. */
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

  /** `sideWaitMs` is how long a round behind a balancer waits for a lookup, or for blue. */
  constructor(
    private readonly green: Release,
    private readonly sideWaitMs: number,
  ) {}

  /**
   * For a floating IP whose move has not been seen to land. A blue that fails is no reason to give that move up, so the
   * cloud and blue itself are asked. Undefined if neither has answered within `waitMs`.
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

  /** One round behind a balancer that gives both releases a share. Either may answer, so green is checked at its own machines too. */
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
    const isNeither = atAddress.results.some(
      ({ version }) => version !== null && ![green, blue].some((one) => (one.version ?? version) === version),
    );
    if (isGreenWell && isNeither)
      return { ...atAddress, ...rest, kind: "failed", reason: `the address answers as neither release` };
    if (isGreenWell && atAddress.kind === "passed") {
      this.blueFault.take();
      return { ...atAddress, ...rest };
    }
    if (own.kind === "dead") return { ...own, ...rest, kind: "fatal" };
    // One failing machine of blue explains a failure at the address. Green's own failure is excused only if all of blue fails too.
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

  /** Undefined unless blue was seen to fail. */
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
