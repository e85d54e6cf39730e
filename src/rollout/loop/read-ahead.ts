// Lets one step begin a slow look at a release's machines, whose answer a later step needs.
import { isDoneWithin } from "../../system/deadline.js";
import type { Release } from "../model/state.js";
import type { Reader } from "../world.js";
import { BRIEF_MS } from "./limits.js";

/** It must change nothing, since nobody may ever ask for its answer. */
type Look<R extends Release, T> = (reader: Reader, release: R) => Promise<T>;

export function beginLook<R extends Release>(reader: Reader, look: Look<R, unknown>, release: R): void {
  const answer = look(reader, release);
  answer.catch(() => undefined);
  reader.begun.set(look, { release: release.id, at: reader.world.clock.now(), answer });
}

/** Uses the look that was begun a moment ago, once only. If there is none or it has failed, this looks anew. */
export async function finishLook<R extends Release, T>(reader: Reader, look: Look<R, T>, release: R): Promise<T> {
  const { world, begun, signal } = reader;
  const early = begun.get(look);
  begun.delete(look);
  const isFresh = early?.release === release.id && world.clock.now() - early.at < BRIEF_MS;
  const hasAnswer = isFresh && (await isDoneWithin(world.clock, Infinity, early.answer, signal).catch(() => false));
  signal.throwIfAborted();
  return hasAnswer ? (early.answer as Promise<T>) : look(reader, release);
}
