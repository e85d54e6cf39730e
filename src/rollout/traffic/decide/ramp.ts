// Behind a balancer: when green goes in, the shares that it gets in turn, and when a release comes out.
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

/** A standby has stayed attached. */
export function attach({ state, seen, router, config }: View, green: Release): Next {
  const isAttached = !router.attach || hasTraffic(state, green.id) || seen.has(ATTACHED, green.id);
  return isAttached ? null : attachStep({ release: green, deadlineMs: config.switchDeadlineMs });
}

/** Null once only the move to 100% remains. With no blue to share with there are no steps, and a share never falls. */
export function ramp(view: View, run: Run, green: Release): Next {
  const { state, seen, config, router } = view;
  const pause = pauseOf(run);
  if (pause) {
    return (
      switchTo(view, green, "forward", pause.split) ??
      (seen.has(SHARE_PASSED, green.id) ? null : watchShareStep({ release: green, share: null })) ?? {
        kind: "pause",
        conclusion: conclusionAt(state, pause, green),
      }
    );
  }
  const blue = withRole(state, "live");
  const step = config.steps.find(({ weight }) => weight > (run.ramp?.passed ?? 0));
  if (!step || !blue || !isBalancer(router) || run.options.full || green.irreversible) return null;
  if (!hasTraffic(state, blue.id) || holderOf(state) === green.id) return null;
  // Steps would keep most visitors on a release that fails them, and its failures would be held against green.
  if (!hasTraffic(state, green.id) && !seen.has(BLUE_SERVES)) return checkBlueStep({ release: blue });
  const split = splitAt(router.can, blue, green, step.weight);
  return switchTo(view, green, "forward", split) ?? watchShareStep({ release: green, share: step });
}

function conclusionAt(state: State, { outcome, split }: Pause, green: Release): Conclusion {
  const { analysis = [] } = runOf(state).ramp ?? {};
  const analysed = analysis.length > 0 ? { analysis } : {};
  if (outcome === "staged") return { outcome, ...analysed };
  const message = `${label(green)} could not be judged: ${analysis.at(-1)?.reason ?? ""}. Traffic stays ${describeSplit(state, split)}, and the release before it is kept.`;
  return { outcome, error: { code: "inconclusive", message, hint: WAYS_ON }, ...analysed };
}

/** Before any of its stacks goes, since a request that is still open may need them all. */
export function detach({ state, seen, router, config }: View, release: Release): Next {
  const isAttached = isBalancer(router) && state.address && release.machines.length > 0;
  if (!isAttached || seen.has(DETACHED, release.id)) return null;
  // What has outlasted one whole wait, such as a WebSocket, does not hold up every later command for as long.
  const deadlineMs = Math.min(config.destroyTimeoutMs, release.note === null ? Infinity : config.drainMs);
  return detachStep({ release, isFinal: isTearingDown(state), deadlineMs });
}
