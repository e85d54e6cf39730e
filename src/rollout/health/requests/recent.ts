// Finds out whether a serving release is failing its recent real requests. It takes no lock and changes nothing.
import type { Counts } from "../../../contracts/analysis.js";
import { attention, messageOf, type CutoverError } from "../../../contracts/errors.js";
import { label } from "../../model/queries.js";
import type { Release } from "../../model/state.js";
import { aside, type Reader } from "../../world.js";
import { baselineOf, failingStretch, HISTORY_MS, isMuchWorse, rateOf, RECENT_MS } from "./baseline.js";
import { isCounted, passingMs, readHistory } from "./meter.js";
import { describeCounts } from "./verdict.js";

async function recentFailures(reader: Reader, release: Release): Promise<Counts | null> {
  const { clock, config } = reader.world;
  const agoMs = (at: string | null): number => (at ? clock.date().getTime() - Date.parse(at) : Infinity);
  // Count from the start of the release's watch. For a standby that is live again, leave out its earlier time as live.
  const servedMs = agoMs(release.since) + config.watchMs + 2 * passingMs(reader.world);
  const lastMs = Math.max(0, Math.min(HISTORY_MS, servedMs, agoMs(release.lostAddressAt)));
  const history = await readHistory(aside(reader), release, lastMs);
  // A local address that an older cutover started has only totals, which do not say when the errors happened.
  if (!release.service && history.slices[0]?.agoMs === null) return null;
  const limit = typeof config.maxErrorRate === "number" ? config.maxErrorRate : undefined;
  return failingStretch(history, RECENT_MS, limit);
}

/**
 * Returns an error if the release is failing its recent real requests. If they cannot be read it warns, unless
 * `isQuiet`.
 */
export async function troubleUnderTraffic(
  reader: Reader,
  release: Release,
  hint: string,
  { isQuiet = false } = {},
): Promise<CutoverError | null> {
  const { world, signal } = reader;
  if (world.config.maxErrorRate === false || !isCounted(world, release)) return null;
  const first = await recentFailures(reader, release).catch((error: unknown) => {
    signal.throwIfAborted();
    const message = `The requests of ${label(release)} could not be counted. ${messageOf(error)}`;
    if (!isQuiet) world.emit({ type: "warning", message });
    return null;
  });
  if (!first) return null;
  // On a busy site the last few requests may all come from one bad moment, so look again.
  await world.clock.sleep(world.config.intervalMs, signal);
  const counts = await recentFailures(reader, release).catch(() => first);
  if (!counts) return null;
  const message = `${label(release)} passes its checks, but has lately failed ${describeCounts(counts)}.`;
  return attention("requests-failing", message, hint);
}

/** Whether the earlier release was seen to fail about as many requests, so that going back to it would mend nothing. */
export async function wasNoBetter(reader: Reader, earlier: Release, failing: Release): Promise<boolean> {
  if (!isCounted(reader.world, earlier)) return false;
  const reads = Promise.all([readHistory(aside(reader), earlier), recentFailures(reader, failing)]);
  const [history, failures] = await reads.catch(() => [null, null] as const);
  if (!history || !failures) return false;
  const { counts } = baselineOf(history, 0, history.slices[0]?.agoMs ?? 0);
  return isMuchWorse(counts, rateOf(failures) / 2);
}
