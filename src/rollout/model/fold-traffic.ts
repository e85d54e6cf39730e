// How moves change the traffic, and how far they take the open run.
import type { Stamp } from "../../contracts/journal.js";
import type { TrafficEntry } from "./entries.js";
import { findRelease, hasReached, pauseOf, releaseOf, undecidedRun } from "./queries.js";
import { isSameSplit, type Split } from "./split.js";
import type { Reach, Send, State } from "./state.js";

/** Makes `split` the one last seen, and records when each release that it leaves out lost its traffic. */
export function setSeenSplit(state: State, split: Split, at: string): void {
  const { traffic } = state;
  if (isSameSplit(traffic.seen, split)) return;
  for (const id of Object.keys(traffic.seen)) {
    const loser = id in split ? undefined : findRelease(state, id);
    if (loser) loser.lostAddressAt = at;
  }
  traffic.seen = split;
  traffic.epoch++;
}

/** Raises the open run's `reach` to `stage`, if the split gives its green a share. */
export function advanceReach({ run }: State, stage: Reach, split: Split): void {
  if (run && run.phase !== "clean-up" && run.green !== null && run.green in split && !hasReached(run, stage))
    run.reach = stage;
}

function otherSends({ traffic }: State, split: Split): Send[] {
  return traffic.sends.filter((send) => !isSameSplit(send.split, split));
}

/**
 * Counts one more move to the split or, with -1, one that has landed or was refused. Other moves to the same split stay
 * open, since they may still land.
 */
function countSend({ traffic }: State, split: Split, change: 1 | -1, at?: string): void {
  const send = traffic.sends.find((one) => isSameSplit(one.split, split));
  if (send) Object.assign(send, { count: send.count === null ? null : send.count + change, at: at ?? send.at });
  else if (at) traffic.sends.push({ split, count: 1, at });
  traffic.sends = traffic.sends.filter(({ count }) => count !== 0);
}

/**
 * Called when the lease gets a new owner. The last owner may have sent the move back while the store was down, so that
 * move is treated as an open send.
 */
export function allowForWayBack(state: State, at: string): void {
  const { traffic } = state;
  const run = undecidedRun(state);
  if (!run?.wayBack || pauseOf(run)) return;
  run.mayHaveGoneBack = true;
  traffic.sends = [...otherSends(state, run.wayBack), { split: run.wayBack, count: null, at }];
}

export function foldTraffic(state: State, entry: TrafficEntry, { at, seq }: Stamp): void {
  const { traffic, run } = state;
  const { split } = entry;
  switch (entry.type) {
    case "switch-begun":
      state.switch = { id: seq, from: entry.from, purpose: entry.purpose, reason: entry.reason, finishedHooks: [] };
      Object.assign(traffic, { wanted: split, tries: 0 });
      return;
    case "share-wanted":
      Object.assign(traffic, { wanted: split, tries: 0 });
      return;
    case "rewrite-sent":
      return countSend(state, split, 1, at);
    case "move-sent":
      if (run && entry.wayBack) run.wayBack = entry.wayBack;
      if (entry.hold) releaseOf(state, entry.hold.release).hold = { id: seq, at, ms: entry.hold.ms };
      countSend(state, split, 1, at);
      Object.assign(traffic, { inDoubt: true, tries: traffic.tries + 1 });
      return advanceReach(state, "sent", split);
    case "move-refused":
    case "rewrite-done":
      return countSend(state, split, -1);
    case "moved": {
      const hadLanded = traffic.tries > 0 && isSameSplit(traffic.seen, traffic.wanted);
      // If the traffic had arrived and has left again, bringing it back is a new switch, which runs the hooks again.
      const isStillRamping = state.switch?.purpose === "forward" && Boolean(run?.green && split[run.green]);
      if (hadLanded && !isSameSplit(split, traffic.wanted) && !isStillRamping) state.switch = null;
      countSend(state, split, -1);
      traffic.inDoubt = false;
      if (entry.tookMs !== undefined) traffic.lastMoveMs = entry.tookMs;
      setSeenSplit(state, split, at);
      return advanceReach(state, "seen", split);
    }
    case "send-expired":
      traffic.sends = otherSends(state, split);
      if (!isSameSplit(split, traffic.seen)) traffic.inDoubt = true;
      return;
  }
}
