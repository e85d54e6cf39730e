// Asking the router where the traffic is.
import { CutoverError, toCutoverError } from "../../contracts/errors.js";
import type { MachineShares } from "../../contracts/platform.js";
import { ask } from "../loop/deadlines.js";
import { waitUpTo } from "../loop/limits.js";
import { statusesOf } from "../machines/locate.js";
import { findRelease, releaseWithMachine, withRole } from "../model/queries.js";
import { driftError, type Routing } from "../model/routing.js";
import { membersFor, splitOfMembers } from "../model/shares.js";
import { allOn, isSameSplit, isWithin, type Split } from "../model/split.js";
import type { Reader } from "../world.js";

const REREAD_MS = 500;

/**
 * Corrects the split that was read for machines that have been deleted. Such a machine drops out of its balancer, which
 * changes the shares but is not drift. Known splits are matched by their machines and not by their percentages, because
 * what is left of one split can have the proportions of another.
 */
async function allowForLostMachines(reader: Reader, read: Split, serving: string[]): Promise<Split> {
  const { state } = reader;
  const { wanted, seen, tries, sends } = state.traffic;
  // The open sends are candidates too, since one may have landed unseen before another split was wanted.
  const sent = sends
    .map(({ split }) => split)
    .filter((split) => Object.keys(split).every((id) => findRelease(state, id)));
  for (const split of [...(tries > 0 ? [wanted, seen] : [seen, wanted]), ...sent]) {
    const isMix = Object.keys(split).length > 1;
    if (!isMix && isSameSplit(read, split)) break;
    const expected = isMix ? Object.values(membersFor(state, split) ?? {}).flat() : [];
    const missing = expected.filter(({ id }) => !serving.includes(id));
    if (expected.length === 0 || expected.length - missing.length !== serving.length) continue;
    if (missing.length === 0 || (await statusesOf(reader, missing)).every((status) => status?.state === "gone"))
      return split;
  }
  return read;
}

async function routingOf(reader: Reader, shares: MachineShares): Promise<Routing> {
  const { world, state, signal } = reader;
  const { weights } = world.router.can;
  const machines = Object.keys(shares);
  const members: Record<string, string[]> = {};
  for (const machineId of machines) {
    const release = releaseWithMachine(state, machineId);
    // An unknown machine may just be gone. With "percent" weights the id names a pool, which cannot be looked up.
    const [status] = release || weights === "percent" ? [] : await statusesOf(reader, [{ id: machineId, host: null }]);
    signal.throwIfAborted();
    if (release) (members[release.id] ??= []).push(machineId);
    else if (status?.state !== "gone") return { kind: "foreign", machineId, machines };
  }
  if (weights === "machines") {
    const split = await allowForLostMachines(reader, splitOfMembers(members), Object.values(members).flat());
    return { kind: "known", split, machines };
  }
  const shareOf = (ids: string[]): number => ids.reduce((sum, id) => sum + (shares[id] ?? 0), 0);
  const split = Object.fromEntries(Object.entries(members).map(([id, ids]) => [id, shareOf(ids)]));
  return { kind: "known", split, machines };
}

/** Reads the router once. The answer may be stale. */
export async function readRouting(reader: Reader): Promise<Routing> {
  const { world, state, signal } = reader;
  const { read } = world.router;
  if (!state.address || state.removingAddress) return { kind: "known", split: {}, machines: [] };
  if (!read) return { kind: "known", split: state.traffic.seen, machines: [] };
  const { address } = state.address;
  try {
    return await routingOf(reader, await ask(reader, "holder", (limit) => read(address, limit)));
  } catch (error) {
    signal.throwIfAborted();
    return { kind: "unknown", error: toCutoverError(error) };
  }
}

/**
 * Reads the router. An answer that differs from the journal may be stale, so the read is repeated until the router's
 * read lag has passed.
 */
export async function observeRouting(reader: Reader): Promise<Routing> {
  const { world, state, signal } = reader;
  const { clock, router } = world;
  const startedAt = clock.now();
  const hurryLeftMs = waitUpTo(reader, Infinity);
  for (;;) {
    const doubtMs = startedAt + router.readLagMs - clock.now();
    const routing = await readRouting(reader);
    const split = routing.kind === "known" ? routing.split : null;
    if (routing.kind === "unknown" || doubtMs <= 0 || (split && isSameSplit(split, state.traffic.seen))) return routing;
    if (hurryLeftMs() <= REREAD_MS) {
      // The cloud's reads lag. Just after a move, one may still show the old holder, so it does not prove that we are back.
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

/**
 * Throws if the address has drifted, or a passing fault hides where it is. An address that is gone, perhaps deleted by
 * hand, must not block a destroy.
 */
export async function assertDestroyable(reader: Reader): Promise<void> {
  const routing = await observeRouting(reader);
  if (routing.kind === "unknown" && routing.error.transient) throw routing.error;
  const drift = driftError(reader.state, routing, true);
  if (drift) throw drift;
}
