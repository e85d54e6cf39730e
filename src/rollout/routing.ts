// Asking the router where the traffic is.
import { CutoverError, toCutoverError } from "../contracts/errors.js";
import { ask } from "./deadlines.js";
import type { Routing } from "./decision/view.js";
import { releaseWithMachine, withRole } from "./model/queries.js";
import { allOn, isSameSplit, isWithin, type Split } from "./model/split.js";
import { statusesOf } from "./probe.js";
import type { Reader } from "./world.js";

const REREAD_MS = 500;

/** One read, which may be stale. */
export async function readRouting(reader: Reader): Promise<Routing> {
  const { world, state, signal } = reader;
  const { read } = world.router;
  if (!state.address || state.removingAddress) return { kind: "known", split: {}, machines: [] };
  if (!read) return { kind: "known", split: state.traffic.seen, machines: [] };
  const { address } = state.address;
  try {
    const shares = await ask(reader, "holder", (limit) => read(address, limit));
    const split: Split = {};
    for (const [machineId, percent] of Object.entries(shares)) {
      const release = releaseWithMachine(state, machineId);
      const [status] = release ? [] : await statusesOf(reader, [{ id: machineId, host: null }]);
      signal.throwIfAborted();
      if (release) split[release.id] = (split[release.id] ?? 0) + percent;
      else if (status?.state !== "gone") return { kind: "stranger", machineId };
    }
    return { kind: "known", split, machines: Object.keys(shares) };
  } catch (error) {
    signal.throwIfAborted();
    return { kind: "unknown", error: toCutoverError(error) };
  }
}

/** What differs from the journal is believed only once a stale read can no longer account for it. */
export async function observeRouting(reader: Reader): Promise<Routing> {
  const { world, state, signal, patience } = reader;
  const { clock, router } = world;
  const startedAt = clock.now();
  const hurryLeftMs = patience.upTo(Infinity);
  for (;;) {
    const doubtMs = startedAt + router.readLagMs - clock.now();
    const routing = await readRouting(reader);
    const split = routing.kind === "known" ? routing.split : null;
    if (routing.kind === "unknown" || doubtMs <= 0 || (split && isSameSplit(split, state.traffic.seen))) return routing;
    if (hurryLeftMs() <= REREAD_MS) {
      // Only what held before the last move can be stale. To take that for the present would be not to go back.
      const mayBeStale = split && isWithin(split, allOn(withRole(state, "live")?.id), allOn(state.run?.green));
      const message = "Its answer may be from before the last move.";
      return mayBeStale
        ? { kind: "unknown", error: new CutoverError("cloud-timeout", message, { transient: true }) }
        : routing;
    }
    await clock.sleep(Math.min(REREAD_MS, doubtMs), signal);
  }
}

/** For a command that cannot go on without the answer. */
export async function requireRouting(reader: Reader): Promise<Exclude<Routing, { kind: "unknown" }>> {
  const routing = await observeRouting(reader);
  if (routing.kind === "unknown") throw routing.error;
  return routing;
}
