// What `status` and `canary` say of the spare. Production does not depend on it, so these are only warnings.
import { findDeath } from "../machines/locate.js";
import { withRole } from "../model/queries.js";
import { PREPARE, sentenceOn, spareIn, whySpent } from "../model/spare.js";
import type { Reader } from "../world.js";

const REPLACE = "Run `cutover prepare` to replace it";

async function troubleWithSpare(reader: Reader): Promise<string | null> {
  const { world, state } = reader;
  const { config, clock } = world;
  const spare = spareIn(state);
  if (!spare) {
    const isMissed = config.spare.isKept && withRole(state, "live") && !state.run && !state.freeze;
    return isMissed ? "There is no spare, so the next release has to wait for a boot. Run `cutover prepare`." : null;
  }
  const reason = whySpent(spare, config, clock.date().getTime());
  if (reason) return `${sentenceOn(spare, reason)} ${REPLACE}, or \`cutover prune\` to remove it.`;
  const death = await findDeath(reader, spare);
  return death && `${sentenceOn(spare, `has failed (${death})`)} ${REPLACE}.`;
}

export async function warnOfSpare(reader: Reader): Promise<void> {
  const { lock, emit } = reader.world;
  const message = await troubleWithSpare(reader);
  if (!message) return;
  const held = await lock.glance(reader.signal);
  const isBeingMade = held?.isBeating === true && held.owner.command === PREPARE;
  if (!isBeingMade) emit({ type: "warning", message });
}
