// The errors for a store that cannot be used because of a `state move`. They name the other store.
import type { StateConfig } from "../contracts/config.js";
import { CutoverError, messageOf } from "../contracts/errors.js";
import { moveCommand, settingOf, urlOfStore } from "../system/store-names.js";
import type { Arrival } from "./head.js";

/**
 * The environment has left this store. Its journal ends with the departure, the record that hands the environment over.
 */
export class StoreMoved extends CutoverError {
  constructor(
    location: string,
    readonly to: StateConfig,
    readonly departure: { id: string; seq: number },
  ) {
    super("store-moved", `The environment has moved from ${location} to ${urlOfStore(to)}. Nothing was changed.`, {
      outcome: "invalid",
      hint: `Set ${settingOf(to)} in the config. If the move was cut off, first run \`${moveCommand(to)}\` again.`,
    });
  }
}

/** A move has begun to fill this store, but the old store has not been seen to hand the environment over. */
export class StoreIncomplete extends CutoverError {
  constructor(
    location: string,
    readonly arrival: Arrival,
    fault?: unknown,
  ) {
    const from = urlOfStore(arrival.from);
    const why = fault === undefined ? "" : ` ${messageOf(fault)}`;
    super("store-incomplete", `The move from ${from} to ${location} is unfinished. Nothing was changed.${why}`, {
      hint: `Run the same \`cutover state move\` again, on a machine that has ${from}.`,
      transient: fault instanceof CutoverError && fault.transient,
      cause: fault,
    });
  }
}
