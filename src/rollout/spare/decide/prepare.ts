// Decides the steps of `cutover prepare`. It is no run: it leaves nothing open, and any later command can use, finish or
// remove what it has made so far.
import { CutoverError } from "../../../contracts/errors.js";
import { firstOf, withPurpose, type Action, type Decision, type Next } from "../../loop/step.js";
import type { View } from "../../loop/view.js";
import { connectTo } from "../../machines/decide/build.js";
import { condemned, retire, sweep } from "../../machines/decide/retire.js";
import { PREFLIGHT_PASSED, preflightStep } from "../../machines/preflight.js";
import { releaseId } from "../../model/layout.js";
import { isKeptOnPurpose } from "../../model/queries.js";
import { isBalancer } from "../../model/shares.js";
import { isDueForRenewal, isUnusedSpare, spareIn, whySpent, type Spare } from "../../model/spare.js";
import { addressStep } from "../../traffic/address.js";
import { reconcile } from "../../traffic/decide/switch.js";
import { discardStep, examineStep, OBJECTION } from "../examine.js";
import { createSpareStep, intendSpareStep, SPARE_MADE, stockStep } from "../make.js";
import { SPARE_FAILED } from "./failure.js";
import { discardIfSpent } from "./take.js";

export function tendSpare(view: View): Decision {
  const { goal, seen } = view;
  const error = seen.get(SPARE_FAILED);
  const unused = condemned(view).filter(isUnusedSpare);
  const removal = withPurpose(
    "clean-up",
    firstOf(unused, (release) => retire(view, release)),
  );
  const end: Action = error
    ? { kind: "give-up", error }
    : { kind: "pause", conclusion: { outcome: seen.has(SPARE_MADE) ? "ok" : "unchanged" } };
  return (
    withPurpose("repair", reconcile(view, null)) ??
    // One old spare can wait for the new one. More would pile up if this command kept being interrupted.
    (unused.length > 1 ? removal : null) ??
    withPurpose("spare", error ? null : goal === "prepare" ? prepare(view) : discardIfSpent(view)) ??
    removal ??
    withPurpose("clean-up", sweep(view, "after")) ?? { ...end, purpose: "spare" }
  );
}

function prepare(view: View): Next {
  const { state, seen, config, random } = view;
  const spare = spareIn(state);
  if (!seen.has(PREFLIGHT_PASSED)) return preflightStep({ newVersion: null, cloudLimitMs: null, allowDelete: true });
  if (!spare) return refuseToPileUp(view) ?? intendSpareStep({ id: releaseId(state, random) });
  if (seen.get(OBJECTION, spare.id) !== null) return examine(view, spare);
  if (spare.stacks.length === 0) return setUpBalancer(view) ?? createSpareStep({ release: spare });
  return (
    connectTo(view, spare) ??
    (spare.spare.isStocked ? null : stockStep({ release: spare, deadlineMs: config.healthyDeadlineMs }))
  );
}

/** A canary asks for a spare every few minutes. If each one failed and could not be destroyed, they would never end. */
function refuseToPileUp({ state }: View): Next {
  const stuck = state.releases.filter((release) => isUnusedSpare(release) && !isKeptOnPurpose(release));
  if (stuck.length < 2) return null;
  const message = `The earlier spares ${stuck.map(({ id }) => id).join(" and ")} could not be removed.`;
  const hint = "Mend the cause given under leftovers, and run `cutover prune`.";
  return { kind: "give-up", error: new CutoverError("prune-incomplete", message, { hint }) };
}

function examine({ seen, config, wallTime }: View, spare: Spare): Next {
  const isDue = isDueForRenewal(spare, config, wallTime);
  const reason =
    seen.get(OBJECTION, spare.id) ?? whySpent(spare, config, wallTime) ?? (isDue ? "is about to expire" : null);
  return reason ? discardStep({ release: spare, reason }) : examineStep({ release: spare });
}

/**
 * A machine's firewall names the balancer, so a first spare needs one. Setting it up may adopt the machines behind it,
 * which takes the checks. So it is left to the deploy if a secret of theirs is unset.
 */
function setUpBalancer({ state, config, router }: View): Next {
  const hasChecks = config.unsetSecrets.every(({ neededFor }) => neededFor !== "checks");
  return isBalancer(router) && !state.address && !state.removingAddress && hasChecks ? addressStep({}) : null;
}
