// Finds out whether the spare is still of use, and gives up one that is not.
import { messageOf } from "../../contracts/errors.js";
import { fact, rememberAs } from "../loop/seen.js";
import { defineStep, record } from "../loop/step.js";
import { findDeath } from "../machines/locate.js";
import { onEach, overSsh } from "../machines/ssh.js";
import { label } from "../model/queries.js";
import { isConnected, sentenceOn, type Spare } from "../model/spare.js";
import type { Reader } from "../world.js";
import { planSpare } from "./shape.js";

/** Why a look at the spare found it of no use, or null if it is of use. Like all such reasons, it continues "the spare ". */
export const OBJECTION = fact<string | null>("new-run");

export const MISFIT = "was made for other machine settings";

/** Long enough for a busy runner, and far shorter than building a machine. */
const ANSWER = { limitMs: 10_000, retryMs: 2000 };

/** Why the spare's machines cannot run a release, or null. If it is still booting, only the cloud is asked. */
export async function whyFaulty(reader: Reader, spare: Spare): Promise<string | null> {
  if (!isConnected(spare)) {
    const death = await findDeath(reader, spare);
    return death && `has failed (${death})`;
  }
  try {
    const conditions = await onEach(spare, (machine) =>
      overSsh(reader, spare, machine, ANSWER, (host, signal) => reader.world.remote.inspect(host, signal)),
    );
    // A store that was restored from a backup does not know of a run that has taken the spare since.
    if (conditions.some(({ hasContainers }) => hasContainers)) return "has run another release";
    const fault = conditions.find((condition) => condition.fault)?.fault;
    return fault ? `has failed (${fault.message})` : null;
  } catch (error) {
    reader.signal.throwIfAborted();
    return `has failed (${messageOf(error).replace(/\.$/, "")})`;
  }
}

export const examineStep = defineStep<{ release: Spare }, string | null>({
  name: "examine-spare",
  async perform(context, { release: spare }) {
    const { shape } = (await planSpare(context, spare)).builtFrom;
    return shape === spare.spare.shape ? whyFaulty(context, spare) : MISFIT;
  },
  respond: (objection, { release }) => [rememberAs(OBJECTION, objection, release.id)],
  describe: () => null,
  predict: () => ({ found: null }),
});

export const discardStep = defineStep<{ release: Spare; reason: string }, null>({
  name: "discard-spare",
  perform({ world }, { release, reason }) {
    world.emit({ type: "info", message: `${sentenceOn(release, reason)} It is given up.` });
    return Promise.resolve(null);
  },
  respond: (_, { release }) => [record({ type: "condemned", release: release.id })],
  describe: ({ release, reason }) => `Give up ${label(release)}, which ${reason}`,
  predict: () => ({ found: null }),
});
