// Finding out whether the traffic has arrived after a move, with a cloud whose reads lag and may fail.
import type { MoveAnswer } from "../../contracts/platform.js";
import { after, isDoneWithin } from "../../system/deadline.js";
import { probeTraffic } from "../health/probe-address.js";
import { suiteFor } from "../health/proof.js";
import type { StepContext } from "../loop/step.js";
import { holderOf } from "../model/queries.js";
import type { Routing } from "../model/routing.js";
import { isBalancer } from "../model/shares.js";
import { isSameSplit } from "../model/split.js";
import type { Release, Switch } from "../model/state.js";
import { withGrace, type Reader } from "../world.js";
import { readRouting } from "./routing.js";

const POLL_MS = 500;
const PROBE_MS = 2000;

interface Move {
  release: Release;
  purpose: Switch["purpose"];
  ruledOut: string[];
  trafficMovedAt: number;
}

export function hasArrived({ state }: Reader, { ruledOut }: Move, routing: Routing | null): boolean {
  if (routing?.kind !== "known" || !isSameSplit(routing.split, state.traffic.wanted)) return false;
  return !routing.machines.some((id) => ruledOut.includes(id));
}

/** Reads until the traffic has arrived, or the router does not answer. Null for a router that cannot be read at all. */
export async function readBack(reader: Reader, move: Move, withinMs: number): Promise<Routing | null> {
  const { clock, router } = reader.world;
  if (!router.read) return null;
  for (const leftMs = after(clock, withinMs); ;) {
    const routing = await readRouting(withGrace(reader));
    if (routing.kind === "unknown" || hasArrived(reader, move, routing) || leftMs() <= 0) return routing;
    await clock.sleep(Math.min(POLL_MS, leftMs()), reader.signal);
  }
}

/**
 * Whether the traffic has arrived although the move was refused, or its answer was lost. `pauseLeftMs` is the time
 * until the next try, if there is one.
 */
export async function isThereAnyway(
  context: StepContext,
  move: Move,
  { outcome }: MoveAnswer,
  { isLast, pauseLeftMs }: { isLast: boolean; pauseLeftMs: () => number },
): Promise<boolean> {
  const read = (): Promise<Routing | null> => readBack(context, move, outcome === "unknown" ? pauseLeftMs() : 0);
  const mayBeStale = staleReadsLeftMs(context, move) > 0;
  let routing = await read();
  if (mayBeStale && hasArrived(context, move, routing)) {
    // After a refusal, trying again is quicker than waiting out stale reads. After a lost answer, the pause is at least
    // that long.
    if (outcome === "refused" && !isLast) return false;
    await context.world.clock.sleep(Math.max(0, staleReadsLeftMs(context, move)), context.signal);
    routing = await read();
  }
  if (routing !== null && routing.kind !== "unknown") return hasArrived(context, move, routing);
  return move.purpose === "back" && answersAs(withGrace(context), move.release);
}

/**
 * For how much longer a read may be stale. The cloud's reads lag: just after a move, one may still show the old holder,
 * so it does not prove that we are back.
 */
function staleReadsLeftMs({ state, world, sender }: StepContext, { trafficMovedAt }: Move): number {
  const { seen, wanted, sends } = state.traffic;
  // An open send may have landed unseen. The earliest time among its releases counts, since a later move may have gone
  // to one of them.
  const unseen = sends
    .filter(({ split }) => !isSameSplit(split, wanted))
    .map(({ split }) => Math.min(...Object.keys(split).map((id) => sender.sentAt.get(id) ?? trafficMovedAt)));
  if (!world.router.read || (isSameSplit(seen, wanted) && unseen.length === 0)) return 0;
  return Math.max(trafficMovedAt, ...unseen) + world.router.readLagMs - world.clock.now();
}

/**
 * Whether the floating IP answers as this release. When the cloud does not say who has the address, that shows that a
 * move back has landed, or was not needed.
 */
async function answersAs(reader: Reader, to: Release): Promise<boolean> {
  const { clock, router } = reader.world;
  if (isBalancer(router)) return false;
  const probing = suiteFor(reader, to).then((suite) => probeTraffic(reader, to, suite, PROBE_MS));
  if (!(await isDoneWithin(clock, PROBE_MS, probing, reader.signal))) return false;
  const { kind, isToldApart } = await probing;
  return kind === "passed" && (isToldApart || holderOf(reader.state) === to.id);
}
