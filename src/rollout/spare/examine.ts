// Finds out whether the spare is still of use.
import { messageOf } from "../../contracts/errors.js";
import { fact, remember } from "../loop/seen.js";
import { defineStep, record, type Reaction } from "../loop/step.js";
import { findDeath } from "../machines/locate.js";
import { onEach, overSsh } from "../machines/ssh.js";
import { label } from "../model/queries.js";
import { isConnected, type Spare } from "../model/spare.js";
import type { Reader } from "../world.js";
import { planSpare } from "./shape.js";

/** The spare is what today's config would make, and its machines answer. */
export const SPARE_FITS = fact("new-run");

/** Long enough for a busy runner, and far shorter than building a machine. */
const ANSWER = { limitMs: 10_000, retryMs: 2000 };

/** Like all the reasons here, it continues "the spare ". */
export const MISFIT = "was made for other machine settings";

/** Why the spare's machines cannot run a release, or null. If it is still booting, only the cloud is asked. */
export async function whyFaulty(reader: Reader, spare: Spare): Promise<string | null> {
  if (!isConnected(spare)) {
    const death = await findDeath(reader, spare);
    return death && `cannot be used: ${death}`;
  }
  try {
    const conditions = await onEach(spare, (machine) =>
      overSsh(reader, spare, machine, ANSWER, (host, signal) => reader.world.remote.inspect(host, signal)),
    );
    const fault = conditions.find((condition) => condition.fault)?.fault;
    return fault ? `cannot be used: ${fault.message}` : null;
  } catch (error) {
    reader.signal.throwIfAborted();
    return `cannot be used: ${messageOf(error).replace(/\.$/, "")}`;
  }
}

export function sayWhyUnused({ world }: Reader, spare: Spare, reason: string): void {
  world.emit({ type: "info", message: `${label(spare).replace(/^t/, "T")} ${reason}, so it is not used.` });
}

export function condemn({ id }: Spare): Reaction {
  return record({ type: "condemned", release: id });
}

export const examineStep = defineStep<{ release: Spare }, { isOfUse: boolean }>({
  name: "examine-spare",
  async perform(context, { release: spare }) {
    const { shape } = (await planSpare(context, spare)).builtFrom;
    const reason = shape === spare.spare.shape ? await whyFaulty(context, spare) : MISFIT;
    if (reason) sayWhyUnused(context, spare, reason);
    return { isOfUse: reason === null };
  },
  respond: ({ isOfUse }, { release }) => [isOfUse ? remember(SPARE_FITS, release.id) : condemn(release)],
  describe: () => null,
  predict: () => ({ found: { isOfUse: true } }),
});

/** Condemns a spare for a reason that the decision has found in the journal. */
export const discardStep = defineStep<{ release: Spare; reason: string }, null>({
  name: "discard-spare",
  perform(context, { release, reason }) {
    sayWhyUnused(context, release, reason);
    return Promise.resolve(null);
  },
  respond: (_, { release }) => [condemn(release)],
  describe: ({ release, reason }) => `Give up ${label(release)}, which ${reason}`,
  predict: () => ({ found: null }),
});
