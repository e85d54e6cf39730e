// One round while two releases share the traffic. Either may answer at the address, so green is checked at its own machines.
import type { MachineStatus } from "../contracts/platform.js";
import { isDoneWithin } from "../system/deadline.js";
import { canonicalJson } from "./layout.js";
import { statusesOf } from "./locate.js";
import { label } from "./model/queries.js";
import type { Release } from "./model/state.js";
import { probeAddress, probeForAny, probeForFault, probeKnownMachines, wasNotAsked } from "./probe.js";
import type { TrafficRound, Verdict } from "./probe.js";
import { anyAnswerAt, suiteFor, type CheckSuite } from "./proof.js";
import { aside, type Reader } from "./world.js";

/** A round waits no longer for a lookup, or for blue. An answer that comes later counts in a later round. */
const SIDE_WAIT_MS = 500;

export interface SplitRound extends TrafficRound {
  /** Set where blue fails at its own machines. What fails then is not held against green. */
  blue?: Verdict | undefined;
}

/** What both releases can be asked. A function is left out, since it cannot be told which of them will answer. */
function sharedSuite(green: CheckSuite, blue: CheckSuite): CheckSuite {
  const known = blue.checks.map(canonicalJson);
  const checks = green.checks.filter((check) => check.kind === "http" && known.includes(canonicalJson(check)));
  return { checks: checks.length > 0 ? checks : [anyAnswerAt()], endpoint: green.endpoint };
}

export class SplitProbe {
  private statuses: (MachineStatus | null)[] = [];
  private locating: Promise<unknown> | null = null;
  private askingBlue: Promise<unknown> | null = null;
  private blueAnswer: { probe: typeof probeForFault; verdict: Verdict } | undefined;

  constructor(
    private readonly green: Release,
    private readonly blue: Release,
    /** For a command that has time to wait for the side questions. */
    private readonly sideWaitMs = SIDE_WAIT_MS,
  ) {}

  /** `count` is given the round through the address, and the number of its requests. */
  async round(
    reader: Reader,
    suite: CheckSuite,
    limitMs = Infinity,
    count = (_requests: number, round: Promise<Verdict>): Promise<Verdict> => round,
  ): Promise<SplitRound> {
    const shared = sharedSuite(suite, await suiteFor(reader, this.blue));
    const [own, atAddress] = await Promise.all([
      this.locate(reader).then(() => probeKnownMachines(reader, this.green, suite, this.statuses, limitMs)),
      count(shared.checks.length, probeAddress(reader, null, shared, { limitMs })),
    ]);
    const rest = { isEarlier: false, isToldApart: false };
    const isGreenWell = own.kind === "passed" || wasNotAsked(own);
    const stranger = atAddress.results.find(
      ({ version }) => version !== null && ![this.green, this.blue].some((one) => (one.version ?? version) === version),
    );
    if (isGreenWell && stranger)
      return { ...atAddress, ...rest, kind: "failed", reason: `the address answers as neither release` };
    if (isGreenWell && atAddress.kind === "passed") {
      this.blueAnswer = undefined;
      return { ...atAddress, ...rest };
    }
    if (own.kind === "dead") return { ...own, ...rest, kind: "fatal" };
    const blue = await this.askBlue(reader, own.kind === "passed" ? probeForFault : probeForAny);
    const failure = isGreenWell ? { ...atAddress, kind: "failed" as const } : own;
    if (!blue) return { ...failure, ...rest };
    if (own.kind === "passed") return { ...own, ...rest, blue };
    return {
      ...failure,
      ...rest,
      blue,
      isEarlier: true,
      reason: `${failure.reason}, and ${label(this.blue)} fails too`,
    };
  }

  /** Once, since a machine behind a balancer keeps its address while it runs. */
  private async locate(reader: Reader): Promise<void> {
    if (this.locating) return;
    this.locating = statusesOf(aside(reader), this.green.machines).then((statuses) => (this.statuses = statuses));
    await isDoneWithin(reader.world.clock, this.sideWaitMs, this.locating, reader.signal);
  }

  /** Undefined unless blue was seen to fail. One of its machines can explain the address, but only all can explain green's. */
  private async askBlue(reader: Reader, probe: typeof probeForFault): Promise<Verdict | undefined> {
    this.askingBlue ??= suiteFor(reader, this.blue)
      .then((suite) => probe(aside(reader), this.blue, suite))
      .then((verdict) => (this.blueAnswer = { probe, verdict }))
      .catch(() => undefined)
      .finally(() => (this.askingBlue = null));
    await isDoneWithin(reader.world.clock, this.sideWaitMs, this.askingBlue, reader.signal);
    const verdict = this.blueAnswer?.probe === probe ? this.blueAnswer.verdict : undefined;
    this.blueAnswer = undefined;
    return verdict && verdict.kind !== "passed" && !wasNotAsked(verdict) ? verdict : undefined;
  }
}
