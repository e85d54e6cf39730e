// One round of checks, at a release's own machines or through the address.
import type { CheckResult, Round } from "../contracts/checks.js";
import type { CheckTarget, Connection } from "../contracts/config.js";
import { messageOf } from "../contracts/errors.js";
import type { Machine, MachineStatus } from "../contracts/platform.js";
import { addressOf } from "./model/queries.js";
import type { Release } from "./model/state.js";
import type { Exam } from "./proof.js";
import type { Reader } from "./session.js";

export interface Verdict {
  /** "dead" and "fatal" will not get better by waiting. "unreachable" means that nothing could be asked. */
  kind: "passed" | "failed" | "fatal" | "dead" | "unreachable";
  /** Empty if it passed. */
  reason: string;
  results: CheckResult[];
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

export function verdictOf({ passed, results }: Round): Verdict {
  const failed = results.filter((result) => !result.passed);
  const reason = failed.map(({ name, reason: why }) => `${name}: ${why ?? "failed"}`).join("; ");
  if (passed) return { kind: "passed", reason: "", results };
  return {
    kind: failed.some((result) => result.fatal) ? "fatal" : "failed",
    reason: reason || "there are no checks",
    results,
  };
}

/** Where the platform cannot look a machine up, it is taken to be where it was created. */
export async function locate({ world, state, signal }: Reader, machine: Machine): Promise<MachineStatus> {
  const status = await world.platform.locate?.(machine.id, state.address?.address ?? null, signal);
  return status ?? { state: "running", host: machine.host, port: machine.port };
}

function causeOfDeath(machine: Machine, status: MachineStatus): string | null {
  if (status.state === "gone") return `machine ${machine.id} is gone`;
  return status.state === "stopped" ? `machine ${machine.id} ${status.reason}` : null;
}

/** Why one of the release's machines will never serve. Null if none is known to be dead. */
export async function findDeath(reader: Reader, release: Release): Promise<string | null> {
  for (const machine of release.machines) {
    const status = await locate(reader, machine).catch(() => null);
    const cause = status && causeOfDeath(machine, status);
    if (cause) return cause;
  }
  return null;
}

async function probeMachine(reader: Reader, release: Release, machine: Machine, exam: Exam): Promise<Verdict> {
  let status: MachineStatus;
  try {
    // An address from an earlier look may be a stranger's by now.
    status = await locate(reader, machine);
  } catch (error) {
    reader.signal.throwIfAborted();
    return { kind: "failed", reason: messageOf(error), results: [] };
  }
  const death = causeOfDeath(machine, status);
  if (death) return { kind: "dead", reason: death, results: [] };
  if (status.state !== "running")
    return { kind: "failed", reason: `machine ${machine.id} is still starting`, results: [] };
  if (status.host === null)
    return { kind: "unreachable", reason: `machine ${machine.id} has no address of its own`, results: [] };
  const place = { host: status.host, port: status.port ?? machine.port };
  const target = targetAt(exam.endpoint.direct, place, { version: release.version, via: "machine" });
  return verdictOf(await reader.world.prober.round(target, exam.checks, reader.signal));
}

export async function probeMachines(reader: Reader, release: Release, exam: Exam): Promise<Verdict> {
  const verdicts = await Promise.all(release.machines.map((machine) => probeMachine(reader, release, machine, exam)));
  const worst = ["dead", "fatal", "failed", "unreachable", "passed"].flatMap((kind) =>
    verdicts.filter((one) => one.kind === kind),
  )[0];
  return worst ?? { kind: "fatal", reason: "it has no machines to check", results: [] };
}

/** `host` replaces the address's IP, to go by way of DNS. */
export async function probeAddress(
  reader: Reader,
  version: string | null,
  exam: Exam,
  host?: string,
): Promise<Verdict> {
  const address = addressOf(reader.state);
  const target = targetAt(
    exam.endpoint,
    { host: host ?? address.host, port: address.port },
    { version, via: "address" },
  );
  return verdictOf(await reader.world.prober.round(target, exam.checks, reader.signal));
}

/** The first round that passes, tolerating `failureLimit` that do not. Otherwise the last. */
export async function firstPass({ world, signal }: Reader, probe: () => Promise<Verdict>): Promise<Verdict> {
  for (let failures = 0; ; failures++) {
    const verdict = await probe();
    if (verdict.kind !== "failed" || failures >= world.config.failureLimit) return verdict;
    await world.clock.sleep(world.config.intervalMs, signal);
  }
}
