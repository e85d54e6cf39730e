// Decides when green goes into a balancer, which shares it gets in turn, and when a release comes out.
import { tolerance } from "../../health/decide/checks.js";
import { BLUE_SERVES, checkBlueStep, SHARE_PASSED, watchShareStep } from "../../health/watch.js";
import type { Conclusion, Next } from "../../loop/step.js";
import type { View } from "../../loop/view.js";
import {
  describeSplit,
  hasTraffic,
  holderOf,
  isTearingDown,
  label,
  pauseOf,
  runOf,
  withRole,
} from "../../model/queries.js";
import { WAYS_ON } from "../../model/reports.js";
import { isBalancer, splitAt } from "../../model/shares.js";
import type { Pause, Release, Run, State } from "../../model/state.js";
import { ATTACHED, attachStep, DETACHED, detachStep } from "../balancer.js";
import { switchTo } from "./switch.js";

/** Puts green into the balancer. A standby does not need this, because it has stayed attached. */
export function attach({ state, seen, router, config }: View, green: Release): Next {
  const isAttached = !router.attach || hasTraffic(state, green.id) || seen.has(ATTACHED, green.id);
  return isAttached ? null : attachStep({ release: green, deadlineMs: config.switchDeadlineMs });
}

/**
 * Takes green through the shares in the config's `steps`. Null once only the move to 100% remains. The shares are
 * skipped if blue has no traffic to share, or if green has all of it already, since a share never falls.
 */
export function ramp(view: View, run: Run, green: Release): Next {
  const { state, seen, config, router } = view;
  const pause = pauseOf(run);
  if (pause) {
    return (
      switchTo(view, green, "forward", pause.split) ??
      (seen.has(SHARE_PASSED, green.id)
        ? null
        : watchShareStep({ release: green, share: null, ...tolerance(config) })) ?? {
        kind: "pause",
        conclusion: conclusionAt(state, pause, green),
      }
    );
  }
  const blue = withRole(state, "live");
  const share = config.steps.find(({ weight }) => weight > (run.ramp?.passed ?? 0));
  if (!share || !blue || !isBalancer(router) || run.options.full || green.irreversible) return null;
  if (!hasTraffic(state, blue.id) || holderOf(state) === green.id) return null;
  // Blue is checked first. If it fails, small shares would keep most visitors on it, and its failures would count
  // against green.
  if (!hasTraffic(state, green.id) && !seen.has(BLUE_SERVES)) return checkBlueStep({ release: blue });
  const split = splitAt(router.can, blue, green, share.weight);
  return switchTo(view, green, "forward", split) ?? watchShareStep({ release: green, share, ...tolerance(config) });
}

function conclusionAt(state: State, { outcome, split }: Pause, green: Release): Conclusion {
  const { analysis = [] } = runOf(state).ramp ?? {};
  const analysed = analysis.length > 0 ? { analysis } : {};
  if (outcome === "staged") return { outcome, ...analysed };
  const message = `${label(green)} could not be judged: ${analysis.at(-1)?.reason ?? ""}. Traffic stays ${describeSplit(state, split)}, and the release before it is kept.`;
  return { outcome, error: { code: "inconclusive", message, hint: WAYS_ON }, ...analysed };
}

/**
 * Takes a release out of the balancer. This comes before any of its stacks is destroyed, since an open request may need
 * them all.
 */
export function detach({ state, seen, router, config }: View, release: Release): Next {
  const isAttached = isBalancer(router) && state.address && release.machines.length > 0;
  if (!isAttached || seen.has(DETACHED, release.id)) return null;
  // If the clean-up was postponed before, the wait is only `drain`, so that an open WebSocket, say, does not hold up
  // every later command.
  const deadlineMs = Math.min(config.destroyTimeoutMs, release.note === null ? Infinity : config.drainMs);
  return detachStep({ release, isFinal: isTearingDown(state), lagLimitMs: config.switchDeadlineMs, deadlineMs });
}
