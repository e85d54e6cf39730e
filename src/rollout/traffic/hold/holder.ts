// Calls to the machine that has the address, for the hold around a move. Nothing about the hold can fail a run: without one,
// the move goes ahead as it would anyway.
import { CutoverError } from "../../../contracts/errors.js";
import type { Host, WindDownOrder } from "../../../contracts/remote.js";
import { after, byDeadline } from "../../../system/deadline.js";
import { overSsh } from "../../machines/ssh.js";
import { certain, label } from "../../model/queries.js";
import type { Release } from "../../model/state.js";
import { aside, type Reader } from "../../world.js";

export interface HoldPlan {
  /** The release that has the address. */
  release: Release;
  /** How long the move is expected to take. */
  moveMs: number;
  /** For how long open requests may still run before the move. */
  boundMs: number;
  /** Whether the move, and enough time for open requests, fit in `maxHold`. */
  fits: boolean;
  /** Traffic is on its way back, so SSH gets little time. */
  isUrgent: boolean;
}

/** How long SSH and the checks may take to answer, and how long clients have to close their connections. */
const PACE = {
  urgent: { answerMs: 2000, checkMs: 1000, noticeMs: 2000 },
  calm: { answerMs: 10_000, checkMs: 2000, noticeMs: 8000 },
};

/** The time that a script gets to finish and reply, after its own wait. */
const REPLY_MS = 1000;

export function paceOf({ isUrgent }: HoldPlan): typeof PACE.calm {
  return isUrgent ? PACE.urgent : PACE.calm;
}

export function portsOf({ world }: Reader, { proof }: Release): number[] {
  const { protocol, port } = proof?.endpoint ?? world.config.endpoint;
  return [...new Set(protocol === "https" ? [port, 80] : [port])];
}

export function stillOpen(open: number): string {
  return open === 1 ? "1 connection is still open" : `${open} connections are still open`;
}

export function warnOfNoHold({ world }: Reader, release: Release, why: string): void {
  world.emit({
    type: "warning",
    message: `The move may cut connections to ${label(release)}, since they could not be held. ${why}`,
  });
}

/**
 * Makes one call to the holder over SSH. The machine has `answerMs` to report its first progress, and `workMs` from
 * then on.
 */
export function callHolder<T>(
  reader: Reader,
  plan: HoldPlan,
  workMs: number,
  onProgress: WindDownOrder["onProgress"],
  call: (host: Host, onProgress: WindDownOrder["onProgress"], signal: AbortSignal) => Promise<T>,
): Promise<T> {
  const { clock } = reader.world;
  const { answerMs } = paceOf(plan);
  const machine = certain(plan.release.machines[0], "machine");
  const answerLeftMs = after(clock, answerMs);
  let workLeftMs: (() => number) | undefined;
  const hear: WindDownOrder["onProgress"] = (open) => {
    workLeftMs ??= after(clock, workMs + REPLY_MS);
    onProgress(open);
  };
  const overdue = (): Error =>
    new CutoverError("ssh-unreachable", `Machine ${machine.id} did not answer over SSH in time.`);
  const allowance = { limitMs: answerMs + workMs + REPLY_MS, retryMs: plan.isUrgent ? 0 : answerMs / 2 };
  return byDeadline(clock, { leftMs: () => (workLeftMs ?? answerLeftMs)(), overdue, signal: reader.signal }, (signal) =>
    overSsh(aside(reader, signal), plan.release, machine, allowance, (host, own) => call(host, hear, own)),
  );
}
