// One round of checks, at a release's own machines or through the address.
import type { CheckResult, Round } from "../contracts/checks.js";
import type { Check, CheckTarget, Connection } from "../contracts/config.js";
import { CutoverError, messageOf } from "../contracts/errors.js";
import type { Machine, MachineStatus } from "../contracts/platform.js";
import type { FailedOutcome } from "../contracts/results.js";
import { ask } from "./deadlines.js";
import { addressOf, certain } from "./model/queries.js";
import type { Release } from "./model/state.js";
import type { Exam } from "./proof.js";
import type { Reader } from "./reader.js";

export interface Verdict {
  /**
   * "dead" and "fatal" will not get better by waiting. The last two are neither a pass nor a failure: the machine has no
   * address to ask at, or the cloud did not say which.
   */
  kind: "passed" | "failed" | "fatal" | "dead" | "unreachable" | "unknown";
  /** Empty if it passed. */
  reason: string;
  results: CheckResult[];
  /** The releases that the replies name. */
  releases: string[];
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
  code: string,
  message: string,
  verdict: Verdict,
  outcome: FailedOutcome = "rejected",
): CutoverError {
  const hint = "Mend the release and deploy again. Add --keep-failed to keep a failed machine for debugging.";
  return new CutoverError(code, message, { outcome, hint, quotes: quotesOf(verdict) });
}

export function originOf(protocol: string, ip: string, port: number): string {
  const isStandard = port === (protocol === "https" ? 443 : 80);
  return `${protocol}://${ip.includes(":") ? `[${ip}]` : ip}${isStandard ? "" : `:${port}`}`;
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

/** Where the platform cannot look a machine up, it is taken to be where it was created. */
export async function locate(reader: Reader, machine: Machine): Promise<MachineStatus> {
  const { locate: lookUp } = reader.world.compute;
  if (!lookUp) return asCreated(machine);
  return ask(reader, "locate", (signal) =>
    certain(lookUp([machine.id], reader.state.address?.address ?? null, signal)[0], "machine"),
  );
}

function asCreated({ host, port }: Machine): MachineStatus {
  return { state: "running", host, port };
}

function causeOfDeath(machine: Machine, status: MachineStatus): string | null {
  if (status.state === "gone") return `machine ${machine.id} is gone`;
  return status.state === "stopped" ? `machine ${machine.id} ${status.reason}` : null;
}

/** For each machine, why it will never serve. Null where it is not known to be dead. */
export function deathsAmong(reader: Reader, machines: Machine[]): Promise<(string | null)[]> {
  return Promise.all(
    machines.map((machine) =>
      locate(reader, machine).then(
        (status) => causeOfDeath(machine, status),
        () => null,
      ),
    ),
  );
}

export async function findDeath(reader: Reader, { machines }: Pick<Release, "machines">): Promise<string | null> {
  return (await deathsAmong(reader, machines)).find((cause) => cause !== null) ?? null;
}

async function runRound(
  { world, signal }: Reader,
  target: CheckTarget,
  exam: Exam,
  limitMs = Infinity,
): Promise<Verdict> {
  const run = (checks: Check[]): Promise<Round> =>
    world.prober.round(
      target,
      checks.map((check) => ({ ...check, timeoutMs: Math.min(check.timeoutMs, limitMs) })),
      signal,
    );
  const round = await run(exam.checks);
  if (round.passed || !exam.rotated?.size) return verdictOf(round);
  const results = await Promise.all(
    round.results.map(async (result, index) => {
      const check = exam.checks[index];
      const rotated = !result.passed && check && exam.rotated?.get(check);
      return (rotated && (await run([rotated])).results.find(({ passed }) => passed)) || result;
    }),
  );
  return verdictOf({ ...round, results, passed: results.every(({ passed }) => passed) });
}

async function probeMachine(reader: Reader, release: Release, machine: Machine, exam: Exam): Promise<Verdict> {
  let status: MachineStatus;
  try {
    status = await locate(reader, machine);
  } catch (error) {
    reader.signal.throwIfAborted();
    // Elsewhere an address from an earlier look may be a stranger's by now.
    if (!reader.world.compute.keepsOwnAddress || machine.host === null)
      return unprobed("unknown", messageOf(error).replace(/\.$/, ""));
    status = asCreated(machine);
  }
  const death = causeOfDeath(machine, status);
  if (death) return unprobed("dead", death);
  if (status.state !== "running") return unprobed("failed", `machine ${machine.id} is still starting`);
  if (status.host === null) return unprobed("unreachable", `machine ${machine.id} has no address of its own`);
  const place = { host: status.host, port: status.port ?? machine.port };
  return runRound(reader, targetAt(exam.endpoint.direct, place, { version: release.version, via: "machine" }), exam);
}

/** Every machine has to pass. */
export async function probeMachines(reader: Reader, release: Release, exam: Exam): Promise<Verdict> {
  const verdicts = await Promise.all(release.machines.map((machine) => probeMachine(reader, release, machine, exam)));
  const worst = ["dead", "fatal", "failed", "unreachable", "unknown", "passed"].flatMap((kind) =>
    verdicts.filter((one) => one.kind === kind),
  )[0];
  return worst ?? unprobed("fatal", "it has no machines to check");
}

/** For going back, where one machine that can take the address is enough. The verdict is that of the best. */
export async function probeForAny(
  reader: Reader,
  release: Release,
  exam: Exam,
): Promise<Verdict & { machine?: Machine }> {
  const verdicts = await Promise.all(
    release.machines.map(async (machine) => ({ ...(await probeMachine(reader, release, machine, exam)), machine })),
  );
  const best = ["passed", "unreachable", "unknown", "failed", "fatal", "dead"].flatMap((kind) =>
    verdicts.filter((one) => one.kind === kind),
  )[0];
  return best ?? unprobed("fatal", "it has no machines to check");
}

/** `host` replaces the address's IP, to go by way of DNS. `limitMs` caps each check's timeout. */
export function probeAddress(
  reader: Reader,
  version: string | null,
  exam: Exam,
  { host, limitMs }: { host?: string | undefined; limitMs?: number } = {},
): Promise<Verdict> {
  const address = addressOf(reader.state);
  const place = { host: host ?? address.host, port: address.port };
  return runRound(reader, targetAt(exam.endpoint, place, { version, via: "address" }), exam, limitMs);
}

/** The first round that passes, tolerating `failureLimit` that do not. Otherwise the last. */
export async function firstPass<V extends Verdict>({ world, signal }: Reader, probe: () => Promise<V>): Promise<V> {
  for (let failures = 0; ; failures++) {
    const verdict = await probe();
    if (verdict.kind !== "failed" || failures >= world.config.failureLimit) return verdict;
    await world.clock.sleep(world.config.intervalMs, signal);
  }
}
