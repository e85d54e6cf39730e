// Which checks are due.
import type { Next } from "../../loop/step.js";
import type { View } from "../../loop/view.js";
import { hasReached, hasTraffic, holderOf, wasAborted, withRole } from "../../model/queries.js";
import { hasService } from "../../model/service.js";
import { isUnassigned } from "../../model/split.js";
import type { Release, Run } from "../../model/state.js";
import { CHECKED, checkStep, recheckStep, SEALED, sealStep } from "../check.js";
import { CONFIRMED, confirmStep } from "../confirm.js";
import { needsSealing, proofFor } from "../proof.js";
import { WATCHED, watchStep } from "../watch.js";
import { CAN_RETURN, checkNewStandbyStep, checkStandbyStep, findWayBackStep, STANDBY_CHECKED } from "../way-back.js";

export function sealChecks({ state, seen, config }: View, run: Run, green: Release): Next {
  if (seen.has(SEALED, green.id)) return null;
  const proofs = [proofFor(config, state, green), run.options.promote ? withRole(state, "live")?.proof : null];
  return proofs.some((proof) => needsSealing(proof ?? null)) ? sealStep({ release: green }) : null;
}

export function check(view: View, run: Run, green: Release): Next {
  const { state, seen, config } = view;
  if (hasTraffic(state, green.id) || seen.has(CHECKED, green.id)) return null;
  if (green.role === "standby") return recheck(view, run, green);
  // A rollback waits for no SSH.
  const inspectsAfter = run.command !== "rollback";
  return checkStep({ release: green, passes: config.passes, deadlineMs: config.healthyDeadlineMs, inspectsAfter });
}

/** One passing round, for a release that has been through the full checks. */
export function recheck({ config }: View, run: Run, release: Release): Next {
  if (release.role !== "standby") return recheckStep({ release, deadlineMs: config.switchDeadlineMs });
  const { automatic } = run.options;
  const hasBegun = hasReached(run, "prepared");
  return checkStandbyStep({
    release,
    // A canary acts only on what it has seen, which it has once it has begun to switch.
    mustAnswer: automatic && !hasBegun,
    mayRebuild: !automatic && !hasBegun && release.version !== null,
  });
}

/** Going back to a dead machine would end whatever service is left. */
export function findWayBack({ state, seen }: View, release: Release): Next {
  if (holderOf(state) === release.id || seen.has(CAN_RETURN, release.id)) return null;
  // After an abort, green is not known to be bad, so blue has to show that it is no worse.
  const mustPass =
    wasAborted(state.run) && release.proven && !isUnassigned(state.traffic.seen) && !hasTraffic(state, release.id);
  return findWayBackStep({ release, mustPass });
}

export function confirm({ seen, config }: View, release: Release): Next {
  if (seen.has(CONFIRMED, release.id)) return null;
  return confirmStep({ release, passes: config.passes, deadlineMs: config.switchDeadlineMs });
}

/** A rollback that passes its checks is not given up for its error rate or a failing worker, nor held up for want of data. */
export function watch({ seen, config }: View, run: Run, green: Release): Next {
  if (config.watchMs === 0 || seen.has(WATCHED, green.id)) return null;
  const isNew = run.command !== "rollback";
  return watchStep({ release: green, lengthMs: config.watchMs, isAnalysed: isNew, inspects: isNew });
}

/** Workers also count as stopped where Docker is down, and such a release could not take the traffic back. */
export function checkNewStandby({ state, seen }: View, run: Run | null): Next {
  const standby = withRole(state, "standby");
  const isDue = run?.outcome === "deployed" && hasService(standby) && standby.service.workers === "stopped";
  return isDue && !seen.has(STANDBY_CHECKED) ? checkNewStandbyStep({ release: standby }) : null;
}
