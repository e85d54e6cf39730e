// Asking the cloud who has the address.
import { toCutoverError } from "../contracts/errors.js";
import { isExplained } from "./decision/drift.js";
import type { Holder } from "./decision/view.js";
import { releaseWithMachine } from "./model/queries.js";
import type { Reader } from "./session.js";

const REREAD_MS = 500;

export async function readHolder({ world, state, signal }: Reader): Promise<Holder> {
  const { platform } = world;
  if (!state.address || state.removingAddress) return { kind: "nobody" };
  if (!platform.holder) return state.holder === null ? { kind: "nobody" } : { kind: "release", id: state.holder };
  try {
    const machineId = await platform.holder(state.address.address, signal);
    if (machineId === null) return { kind: "nobody" };
    const release = releaseWithMachine(state, machineId);
    if (release) return { kind: "release", id: release.id };
    const status = await platform.locate?.(machineId, state.address.address, signal);
    return status?.state === "gone" ? { kind: "nobody" } : { kind: "stranger", machineId };
  } catch (error) {
    signal.throwIfAborted();
    return { kind: "unknown", error: toCutoverError(error) };
  }
}

/** A holder that differs from the journal's is believed only once a stale read can no longer account for it. */
export async function observeHolder(reader: Reader): Promise<Holder> {
  const { world, state, signal } = reader;
  const { clock, platform, config } = world;
  const startedAt = clock.now();
  // With green unproven under traffic, it is worth outlasting a cloud's bad minute.
  const patienceMs = state.run?.sent && state.run.outcome === null ? config.switchDeadlineMs : 0;
  for (;;) {
    const waitedMs = clock.now() - startedAt;
    const holder = await readHolder(reader);
    const isSurprise = (holder.kind === "release" ? holder.id : null) !== state.holder || !isExplained(state, holder);
    const doubtMs =
      holder.kind === "unknown" ? (holder.error.transient ? patienceMs : 0) : isSurprise ? platform.readLagMs : 0;
    if (waitedMs >= doubtMs) return holder;
    await clock.sleep(Math.min(REREAD_MS, doubtMs - waitedMs), signal);
  }
}
