// One round of checks, at a release's own machines or through the address.
import type { Round } from "../../contracts/checks.js";
import type { Check, CheckTarget, Connection } from "../../contracts/config.js";
import type { ErrorCode } from "../../contracts/error-codes.js";
import { CutoverError, messageOf } from "../../contracts/errors.js";
import type { Machine, MachineStatus } from "../../contracts/platform.js";
import type { CheckResult, FailedOutcome } from "../../contracts/results.js";
import { formatDuration } from "../../system/durations.js";
import { asCreated, causeOfDeath, locate } from "../machines/locate.js";
import { addressOf, hasTraffic, label } from "../model/queries.js";
import { originOf } from "../model/reports.js";
import type { Release } from "../model/state.js";
import { withFullVersions } from "../model/versions.js";
import type { Reader } from "../world.js";
import { suiteFor, type CheckSuite } from "./proof.js";
import { enterTunnel, isCheckedOverSsh } from "./tunnel.js";

export interface Verdict {
  /**
   * "dead" and "fatal" will not get better by waiting. The last two are neither a pass nor a failure: the machine has no
   * address to ask at, or the cloud did not say which, or SSH does not lead there.
   */
  kind: "passed" | "failed" | "fatal" | "dead" | "unreachable" | "unknown";
  /** Empty if it passed. */
  reason: string;
  results: CheckResult[];
  /** The releases that the replies name. */
  releases: string[];
  /** It failed only for want of an answer, while new connections may have been held. That says nothing about a release. */
  wasHeld?: boolean;
  /** It was not asked, because SSH did not work. */
  sshFault?: CutoverError | undefined;
}

/** For a round that begins during a hold, so that it hides nothing for long once the hold is over. */
const HELD_ROUND_MS = 1000;

/** A round trip this long may be what has made a check time out. */
const SLOW_SSH_MS = 1000;

function hasOnlyTimedOut({ kind, results }: Verdict): boolean {
  return kind === "failed" && results.every(({ passed, timedOut }) => passed || timedOut === true);
}

function unprobed(kind: Verdict["kind"], reason: string): Verdict {
  return { kind, reason, results: [], releases: [] };
}

export function wasNotAsked({ kind }: Verdict): boolean {
  return kind === "unreachable" || kind === "unknown";
}

/** The parts of its reason that the app may have worded. */
export function quotesOf({ results }: Verdict): string[] {
  return results.flatMap(({ reason }) => reason ?? []);
}

/** A release's own fault. */
export function rejection(
  code: ErrorCode,
  message: string,
  verdict: Verdict,
  outcome: FailedOutcome = "rejected",
): CutoverError {
  const hint = "Mend the release and deploy again. Add --keep-failed to keep a failed machine for debugging.";
  return new CutoverError(code, message, { outcome, hint, quotes: quotesOf(verdict) });
}

export function targetAt(
  { protocol, port: standardPort, host, ca }: Connection,
  place: { host: string; port?: number | undefined },
  expectation: Pick<CheckTarget, "version" | "via">,
): CheckTarget {
  const port = place.port ?? standardPort;
  return { protocol, port, host, ca, ip: place.host, url: originOf(protocol, place.host, port), ...expectation };
}

export function verdictOf({ passed, results, releases = [] }: Round): Verdict {
  const failed = results.filter((result) => !result.passed);
  const reason = failed.map(({ name, reason: why }) => `${name}: ${why ?? "failed"}`).join("; ");
  if (passed) return { kind: "passed", reason: "", results, releases };
  return {
    kind: failed.some((result) => result.fatal) ? "fatal" : "failed",
    reason: reason || "there are no checks",
    results,
    releases,
  };
}

async function runRound(
  { world, state, signal }: Reader,
  target: CheckTarget,
  suite: CheckSuite,
  limitMs = Infinity,
): Promise<Verdict> {
  const run = async (checks: Check[]): Promise<Round> => {
    const limited = checks.map((check) => ({ ...check, timeoutMs: Math.min(check.timeoutMs, limitMs) }));
    return withFullVersions(state, target.version, checks, await world.prober.round(target, limited, signal));
  };
  const round = await run(suite.checks);
  if (round.passed || !suite.rotated?.size) return verdictOf(round);
  const results = await Promise.all(
    round.results.map(async (result, index) => {
      const check = suite.checks[index];
      const rotated = !result.passed && check && suite.rotated?.get(check);
      return (rotated && (await run([rotated])).results.find(({ passed }) => passed)) || result;
    }),
  );
  return verdictOf({ ...round, results, passed: results.every(({ passed }) => passed) });
}

async function roundBesideHold(
  reader: Reader,
  target: CheckTarget,
  suite: CheckSuite,
  heldUntil: () => number,
  limitMs = Infinity,
): Promise<Verdict> {
  const startedAt = reader.world.clock.now();
  const verdict = await runRound(
    reader,
    target,
    suite,
    Math.min(limitMs, heldUntil() > startedAt ? HELD_ROUND_MS : Infinity),
  );
  return hasOnlyTimedOut(verdict) && heldUntil() > startedAt ? { ...verdict, wasHeld: true } : verdict;
}

function lastSeenAt({ host, port }: Machine, direct: Connection): string {
  return host === null ? "" : ` (it was at ${originOf(direct.protocol, host, port ?? direct.port)})`;
}

/** A round that fails counts only if SSH still answers promptly after it, since a dead connection fails every check too. */
async function roundOverSsh(
  reader: Reader,
  release: Release,
  machine: Machine,
  target: CheckTarget,
  suite: CheckSuite,
  limitMs = Infinity,
): Promise<Verdict> {
  const enter = (): ReturnType<typeof enterTunnel> => enterTunnel(reader, release, machine, target, limitMs);
  const withoutSsh = async (sshFault: CutoverError): Promise<Verdict> => {
    // This runner may be shut out there, so only a pass says anything. A proven release needs none, and is not kept waiting.
    const mayBeOpen = reader.world.compute.admitsRunners === true || !release.closedDoors?.includes("port");
    const direct = mayBeOpen && !release.proven && (await runRound(reader, target, suite, limitMs));
    return direct && direct.kind === "passed"
      ? direct
      : { ...unprobed("unknown", sshFault.message.replace(/\.$/, "")), sshFault };
  };
  const entrance = await enter();
  if (entrance instanceof CutoverError) return withoutSsh(entrance);
  // The request names the machine as it would without the tunnel.
  const host = target.host ?? target.url.replace(/^\w+:\/\//, "");
  const verdict = await runRound(
    reader,
    targetAt({ ...target, host }, entrance, { version: target.version, via: target.via }),
    suite,
    limitMs,
  );
  if (verdict.kind === "passed") return verdict;
  const askedAt = reader.world.clock.now();
  const again = await enter();
  if (again instanceof CutoverError) return withoutSsh(again);
  const wasSlow = reader.world.clock.now() - askedAt > SLOW_SSH_MS && hasOnlyTimedOut(verdict);
  if (again.port === entrance.port && !wasSlow) return verdict;
  return withoutSsh(
    new CutoverError("ssh-unreachable", `SSH to machine ${machine.id} was cut or slow during its checks.`),
  );
}

async function probeMachine(
  reader: Reader,
  release: Release,
  machine: Machine,
  locating: Promise<MachineStatus> | undefined,
  suite: CheckSuite,
  limitMs?: number,
): Promise<Verdict> {
  const { version, hold } = release;
  let status: MachineStatus;
  try {
    status = (await locating) ?? asCreated(machine);
  } catch (error) {
    reader.signal.throwIfAborted();
    // Elsewhere an address from an earlier look may be a stranger's by now.
    if (!reader.world.compute.keepsOwnAddress || machine.host === null)
      return unprobed("unknown", messageOf(error).replace(/\.$/, ""));
    status = asCreated(machine);
  }
  const death = causeOfDeath(machine, status);
  if (death) return unprobed("dead", death + lastSeenAt(machine, suite.endpoint.direct));
  if (status.state !== "running") return unprobed("failed", `machine ${machine.id} is still starting`);
  if (status.host === null) return unprobed("unreachable", `machine ${machine.id} has no address of its own`);
  const place = { host: status.host, port: status.port ?? machine.port };
  const target = targetAt(suite.endpoint.direct, place, { version, via: "machine" });
  const isOverSsh = isCheckedOverSsh(reader, release);
  const verdict = isOverSsh
    ? await roundOverSsh(reader, release, machine, target, suite, limitMs)
    : await roundBesideHold(reader, target, suite, () => reader.holds.endOf(hold), limitMs);
  if (verdict.kind === "passed" || verdict.sshFault) return verdict;
  const where = `machine ${machine.id} at ${target.url}${isOverSsh ? ", through SSH" : ""}`;
  if (!verdict.wasHeld) return { ...verdict, reason: `${verdict.reason} (${where})` };
  return unprobed(
    "unreachable",
    `machine ${machine.id} may hold new connections for ${formatDuration(reader.holds.leftMs(hold))} more`,
  );
}

/** The verdict whose kind comes first in `order`, with its machine. */
async function probeEach(
  reader: Reader,
  release: Release,
  suite: CheckSuite,
  order: Verdict["kind"][],
  statuses: (Promise<MachineStatus> | undefined)[] = locate(reader, release.machines),
  limitMs?: number,
): Promise<Verdict & { machine?: Machine }> {
  const verdicts = await Promise.all(
    release.machines.map(async (machine, index) => ({
      ...(await probeMachine(reader, release, machine, statuses[index], suite, limitMs)),
      machine,
    })),
  );
  const [first] = order.flatMap((kind) => verdicts.filter((one) => one.kind === kind));
  return first ?? unprobed("fatal", "it has no machines to check");
}

const WORST_FIRST: Verdict["kind"][] = ["dead", "fatal", "failed", "unreachable", "unknown", "passed"];

/** Every machine has to pass. */
export function probeMachines(reader: Reader, release: Release, suite: CheckSuite): Promise<Verdict> {
  return probeEach(reader, release, suite, WORST_FIRST);
}

/** The same with no lookup. A machine that has no status is where it was created. */
export function probeKnownMachines(
  reader: Reader,
  release: Release,
  suite: CheckSuite,
  statuses: (MachineStatus | null)[],
  limitMs: number,
): Promise<Verdict> {
  const known = statuses.map((status) => (status ? Promise.resolve(status) : undefined));
  return probeEach(reader, release, suite, WORST_FIRST, known, limitMs);
}

/** For going back, where one machine that can take the address is enough. */
export function probeForAny(
  reader: Reader,
  release: Release,
  suite: CheckSuite,
): Promise<Verdict & { machine?: Machine }> {
  return probeEach(reader, release, suite, ["passed", "unreachable", "unknown", "failed", "fatal", "dead"]);
}

/** Whether some machine that a balancer may still send requests to fails them. A dead one counts only if all are. */
export function probeForFault(reader: Reader, release: Release, suite: CheckSuite): Promise<Verdict> {
  return probeEach(reader, release, suite, ["fatal", "failed", "passed", "unreachable", "unknown", "dead"]);
}

/** `host` replaces the address's IP, to go by way of DNS. `limitMs` caps each check's timeout. Without one, a hold is waited out. */
export async function probeAddress(
  reader: Reader,
  version: string | null,
  suite: CheckSuite,
  { host, limitMs }: { host?: string | undefined; limitMs?: number | undefined } = {},
): Promise<Verdict> {
  const address = addressOf(reader.state);
  const place = { host: host ?? address.host, port: address.port };
  const target = targetAt(suite.endpoint, place, { version, via: "address" });
  for (;;) {
    const verdict = await roundBesideHold(
      reader,
      target,
      suite,
      () => reader.holds.endAtAddress(reader.state),
      limitMs,
    );
    if (!verdict.wasHeld || limitMs !== undefined) return verdict;
  }
}

/** The first round that passes, tolerating `failureLimit` that do not. Otherwise the last. */
export async function firstPass<V extends Verdict>({ world, signal }: Reader, probe: () => Promise<V>): Promise<V> {
  for (let failures = 0; ; failures++) {
    const verdict = await probe();
    if (verdict.kind !== "failed" || failures >= world.config.failureLimit) return verdict;
    await world.clock.sleep(world.config.intervalMs, signal);
  }
}

export interface TrafficRound extends Verdict {
  /** The move has yet to spread: the address answers as another release, or holds the connection. */
  isEarlier: boolean;
  /** The replies show that it is this release that answered, and not one of the same version. */
  isToldApart: boolean;
}

/** One round through the address, in which no other release may pass for this one. */
export async function probeTraffic(
  reader: Reader,
  release: Release,
  suite: CheckSuite,
  limitMs = Infinity,
): Promise<TrafficRound> {
  const verdict = await probeAddress(reader, release.version, suite, { limitMs });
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
  return {
    ...verdict,
    isEarlier: verdict.kind !== "passed" && (isOtherVersion || verdict.wasHeld === true),
    isToldApart: isNamed || !hasRival,
  };
}

/** Whether a reply through the address can only have come from this release, which is to have no traffic. */
export async function isAnsweredBy(reader: Reader, release: Release, limitMs?: number): Promise<boolean> {
  const { world, state } = reader;
  const { results, releases } = await probeAddress(reader, null, world.config, { limitMs });
  const mayAnswer = state.releases.filter(({ id, role }) => role !== "condemned" || hasTraffic(state, id));
  const isUnique = mayAnswer.every(({ version }) => version !== release.version);
  const isNamed = releases.length > 0 && releases.every((id) => id === release.id);
  return isNamed || (isUnique && results.some(({ version }) => version !== null && version === release.version));
}

/** Through the address, by the checks that it was proven with. */
export async function probeProven(reader: Reader, release: Release): Promise<Verdict> {
  const suite = await suiteFor(reader, release);
  return firstPass(reader, () => probeAddress(reader, release.version, suite));
}

/**
 * One passing round at any of its machines. An instance that has just lost an Elastic IP has no address for a while, and
 * the cloud may not say where a machine is. Unless it `mustAnswer`, having been proven then has to do. It always
 * does where only SSH is lacking, which the way back does not depend on.
 */
export async function probeStandby(
  reader: Reader,
  standby: Release,
  mustAnswer: boolean,
): Promise<Verdict & { machine?: Machine; canServe: boolean }> {
  const suite = await suiteFor(reader, standby);
  const verdict = await firstPass(reader, () => probeForAny(reader, standby, suite));
  const isExcused = wasNotAsked(verdict) && (!mustAnswer || verdict.sshFault !== undefined);
  return { ...verdict, canServe: verdict.kind === "passed" || isExcused };
}
