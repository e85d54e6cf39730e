// Asking the cloud who has the address.
import { CutoverError, toCutoverError } from "../contracts/errors.js";
import { ask } from "./deadlines.js";
import { isExplained } from "./decision/drift.js";
import type { Holder } from "./decision/view.js";
import { releaseWithMachine, withRole } from "./model/queries.js";
import { locate } from "./probe.js";
import type { Reader } from "./reader.js";

const REREAD_MS = 500;

export async function readHolder(reader: Reader): Promise<Holder> {
  const { world, state, signal } = reader;
  const { read } = world.router;
  if (!state.address || state.removingAddress) return { kind: "nobody" };
  if (!read) return state.holder === null ? { kind: "nobody" } : { kind: "release", id: state.holder };
  const { address } = state.address;
  try {
    const [machineId = null] = Object.keys(await ask(reader, "holder", (limit) => read(address, limit)));
    if (machineId === null) return { kind: "nobody" };
    const release = releaseWithMachine(state, machineId);
    if (release) return { kind: "release", id: release.id, machineId };
    const status = await locate(reader, { id: machineId, host: null }).catch(() => null);
    signal.throwIfAborted();
    return status?.state === "gone" ? { kind: "nobody" } : { kind: "stranger", machineId };
  } catch (error) {
    signal.throwIfAborted();
    return { kind: "unknown", error: toCutoverError(error) };
  }
}

/** A holder that differs from the journal's is believed only once a stale read can no longer account for it. */
export async function observeHolder(reader: Reader): Promise<Holder> {
  const { world, state, signal, patience } = reader;
  const { clock, router } = world;
  const startedAt = clock.now();
  const hurryLeftMs = patience.upTo(Infinity);
  for (;;) {
    const doubtMs = startedAt + router.readLagMs - clock.now();
    const holder = await readHolder(reader);
    const id = holder.kind === "release" ? holder.id : null;
    if (holder.kind === "unknown" || doubtMs <= 0 || (id === state.holder && isExplained(state, holder))) return holder;
    if (hurryLeftMs() <= REREAD_MS) {
      // Only the holder before the last move can be stale. To take it for the present one would be not to go back.
      const mayBeStale = holder.kind === "nobody" || id === withRole(state, "live")?.id || id === state.run?.green;
      const error = new CutoverError("cloud-timeout", "Its answer may be from before the last move.", {
        transient: true,
      });
      return mayBeStale ? { kind: "unknown", error } : holder;
    }
    await clock.sleep(Math.min(REREAD_MS, doubtMs), signal);
  }
}
