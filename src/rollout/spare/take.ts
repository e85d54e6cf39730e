// The step by which a run makes the spare its green, in place of building a machine.
import { finishLook } from "../loop/read-ahead.js";
import { rememberAs } from "../loop/seen.js";
import { defineStep, type StepContext } from "../loop/step.js";
import type { Finding } from "../loop/timeline.js";
import { sayIfOwnInputs } from "../machines/create.js";
import { planMachine, sealInputs, type MachinePlan, type Origin } from "../machines/inputs.js";
import { assertNoVariableLost } from "../machines/lost-variables.js";
import type { Entry } from "../model/entries.js";
import { label } from "../model/queries.js";
import type { Spare } from "../model/spare.js";
import type { Reader } from "../world.js";
import { MISFIT, OBJECTION, whyFaulty } from "./examine.js";
import { shapeOf } from "./shape.js";

interface TakeArgs extends Required<Origin> {
  release: Spare;
  version: string | null;
}

/** It observes why the spare was not taken, or null if it was. */
export const takeStep = defineStep<TakeArgs, string | null>({
  name: "take-spare",
  perform: (context, args) => context.show("take-spare", `Take ${label(args.release)}`, () => take(context, args)),
  respond: (objection, { release }) => [rememberAs(OBJECTION, objection, release.id)],
  describe: ({ release, version }, { seen }) =>
    seen.get(OBJECTION, release.id) ? null : `Take ${label(release)} for ${version ?? "the release"}, if it answers`,
  async predict(args, _, reader) {
    // Planning fails for inputs that depend on a stack which does not exist yet.
    const plan = await planIfFits(reader, args).catch(() => null);
    if (!plan) return { found: MISFIT };
    if (!args.rebuild) await assertNoVariableLost(reader, { ...args.release, version: args.version });
    return { found: null, records: [takingEntry(args.release, plan)] };
  },
});

/** The plan for the run's green, or null if that would get other machines than the spare has. */
async function planIfFits(reader: Reader, args: TakeArgs): Promise<MachinePlan | null> {
  const { release, version } = args;
  const plan = await planMachine(reader, { ...release, version }, args);
  return plan.builtFrom.service && (await shapeOf(reader.world, plan.request)) === release.spare.shape ? plan : null;
}

function takingEntry({ id }: Spare, { builtFrom }: MachinePlan): Entry {
  const { fingerprint, blueprint, hasOwnInputs, service } = builtFrom;
  return { type: "spare-taken", release: id, fingerprint, blueprint, hasOwnInputs, service };
}

async function take(context: StepContext, args: TakeArgs): Promise<Finding<string | null>> {
  const { release: spare, version, rebuild } = args;
  const green = { ...spare, version };
  const examining = finishLook(context, whyFaulty, spare);
  // It is awaited only if the spare fits.
  examining.catch(() => undefined);
  const plan = await planIfFits(context, args);
  if (!plan) return [MISFIT, `no: it ${MISFIT}`];
  if (!rebuild) await assertNoVariableLost(context, green);
  const fault = await examining;
  if (fault) return [fault, `no: it ${fault}`];
  sayIfOwnInputs(context, args, plan.builtFrom);
  await context.record(takingEntry(spare, plan));
  // Only the run whose record came first gets here. If the inputs were sealed before the record, a late write of a run
  // that lost its lease could replace them with those of another version.
  await sealInputs(context, green, plan.sealed, args);
  return [null, spare.machines.map(({ id }) => `machine ${id}`).join(", ")];
}
