// How moves of the address change the state.
import type { Stamp } from "../../contracts/journal.js";
import type { SwitchEntry } from "./entries.js";
import { pinOn } from "./queries.js";
import { setHolder } from "./roles.js";
import type { State } from "./state.js";

/** One send is accounted for. Any other that was sent to the same release may still land. */
function settleOneSend(state: State, release: string | null): void {
  for (const pin of state.pins) if (pin.release === release) pin.sends--;
  state.pins = state.pins.filter((pin) => pin.sends > 0);
}

/** Nobody knows how many there were, so no move that is seen to land accounts for them all. Only time does. */
const UNRECORDED_SENDS = 1000;

/** For a new owner: the last one may have gone back while the store was down, and that move may still land. */
export function allowForWayBack(state: State, at: string): void {
  const { run } = state;
  if (run?.outcome !== null || run.wayBack === undefined) return;
  const release = run.wayBack;
  run.mayHaveGoneBack = true;
  state.pins = [
    ...state.pins.filter((pin) => pin.release !== release),
    { release, sends: UNRECORDED_SENDS, sentAt: at },
  ];
}

function noteSend(state: State, { to, wayBack }: Extract<SwitchEntry, { type: "move-sent" }>, at: string): void {
  if (state.run && wayBack !== undefined) state.run.wayBack = wayBack;
  const pin = pinOn(state, to);
  if (pin) Object.assign(pin, { sends: pin.sends + 1, sentAt: at });
  else state.pins.push({ release: to, sends: 1, sentAt: at });
  if (state.switch) state.switch.sends++;
  state.isHolderInDoubt = true;
  if (state.run?.green === to && state.run.outcome === null) Object.assign(state.run, { sent: true, handedOver: true });
}

function noteMove(state: State, to: string | null, at: string): void {
  // A switch that had landed is over. If the address has to be brought back, that is a new one, with its own hooks.
  if (state.switch?.to === state.holder && state.holder !== to && state.switch.sends > 0) state.switch = null;
  settleOneSend(state, to);
  state.isHolderInDoubt = false;
  setHolder(state, to, at);
  if (to !== null && state.run?.green === to && state.run.outcome === null) state.run.moved = true;
}

export function foldSwitch(state: State, entry: SwitchEntry, { at, seq }: Stamp): void {
  switch (entry.type) {
    case "switch-begun": {
      const { from, to, purpose, reason } = entry;
      state.switch = { id: seq, from, to, purpose, reason, sends: 0, finishedHooks: [] };
      return;
    }
    case "move-sent":
      return noteSend(state, entry, at);
    case "move-refused":
      return settleOneSend(state, entry.to);
    case "moved":
      return noteMove(state, entry.to, at);
    case "unpinned":
      state.pins = state.pins.filter((pin) => pin.release !== entry.release);
      if (entry.release !== state.holder) state.isHolderInDoubt = true;
      return;
    case "repair-ended":
      state.switch = null;
      return;
  }
}
