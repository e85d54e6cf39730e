// How a store refuses when the environment is in another one, and how that one is named.
import type { StateConfig } from "../contracts/config.js";
import { CutoverError, messageOf } from "../contracts/errors.js";
import { moveCommand, settingOf, urlOfStore } from "../system/store-names.js";
import type { Arrival } from "./head.js";

/** Its journal ends with a departure, which is the record `seq`. */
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

/** A move has begun to fill it, and the store that it comes from is not seen to have given the environment up. */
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
