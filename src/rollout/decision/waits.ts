// How long a release must still be left alone. Waits run on this process's monotonic clock, from the moment it saw the
// cause or else from when it got the lease. Another host's wall clock can end one only by a margin far beyond any skew.
import type { Pin, Release } from "../model/state.js";
import type { Moment, View } from "./view.js";

const SKEW_MARGIN_MS = 10 * 60_000;

function leftMs({ seen }: View, lengthMs: number, moment: Moment, journalledAt: string): number {
  const seenAt = seen.moments.get(moment);
  if (seenAt === undefined && seen.wallTime - Date.parse(journalledAt) > lengthMs + SKEW_MARGIN_MS) return 0;
  return Math.max(0, (seenAt ?? seen.leasedAt) + lengthMs - seen.now);
}

export function pinLeftMs(view: View, pin: Pin): number {
  const { router, config } = view;
  const lengthMs = Math.min(config.switchDeadlineMs, router.lateMoveMs) + router.readLagMs;
  return leftMs(view, lengthMs, `sent to ${pin.release}`, pin.sentAt);
}

export function drainLeftMs(view: View, release: Release): number {
  if (release.lostAddressAt === null || release.adopted) return 0;
  // After going back, a read from before the switch would also show blue. Outlast such reads.
  const lengthMs = Math.max(view.config.drainMs, release.proven ? 0 : view.router.readLagMs);
  return leftMs(view, lengthMs, `lost address ${release.id}`, release.lostAddressAt);
}
