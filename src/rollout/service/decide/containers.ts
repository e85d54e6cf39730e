// Decides what is due next on a service's machines: its images, migration, containers, certificates or workers.
import { firstOf, type Next } from "../../loop/step.js";
import type { View } from "../../loop/view.js";
import { originIn } from "../../machines/inputs.js";
import { hasTraffic, holderOf, isRollbackUnderWay, rebuildIn, withRole } from "../../model/queries.js";
import {
  hasService,
  mayRunWorkers,
  misplacedWorkers,
  securedBy,
  uncoveredDomains,
  wouldCutOff,
} from "../../model/service.js";
import type { Release, Run } from "../../model/state.js";
import { usesVolume } from "../../model/volume.js";
import { CERTIFICATES_SAVED } from "../certificates.js";
import { CERTIFIED, certifyStep } from "../certify.js";
import { installStep } from "../install.js";
import { awaitMigrationStep, migrateStep } from "../migrate.js";
import { startStep } from "../start.js";
import {
  FOREIGN_WORKERS_OFF,
  locateForeignWorkersStep,
  SHUT_DOWN,
  shutDownStep,
  WORKERS_STUCK,
  workersStep,
} from "../workers.js";
import { isKeptWhileOff } from "./data.js";

/** A rollback does not wait to fetch certificates from the machine that it is leaving. */
function certificateSource({ state, seen }: View, run: Run): Release | undefined {
  return rebuildIn(run) || seen.has(CERTIFICATES_SAVED) ? undefined : withRole(state, "live");
}

export function install(view: View, run: Run, green: Release): Next {
  const { state, config } = view;
  if (!hasService(green) || green.service.stage !== "created") return null;
  const origin = originIn(state, run);
  // An image's VOLUME can stop a deploy, but never a rollback.
  const refusesVolumes = !origin.rebuild;
  const [certificatesFrom, deadlineMs] = [certificateSource(view, run), config.healthyDeadlineMs];
  return installStep({ release: green, ...origin, refusesVolumes, certificatesFrom, deadlineMs });
}

/**
 * Waits for any migration that a failed or stopped release may have left running. `takesVolume` says that green gets the
 * volume before its own begins.
 */
export function outlastMigrations({ state, config }: View, green: Release, { takesVolume = false } = {}): Next {
  return firstOf(state.releases, (release) =>
    release !== green && hasService(release) && release.service.stage === "migrating"
      ? awaitMigrationStep({
          release,
          limitMs: config.upTimeoutMs,
          willBeStopped: takesVolume && Boolean(release.volume?.paths.length),
        })
      : null,
  );
}

export function runMigration({ config }: View, green: Release): Next {
  if (!hasService(green) || !green.service.hasMigration || !["installed", "migrating"].includes(green.service.stage))
    return null;
  return migrateStep({ release: green, deadlineMs: config.healthyDeadlineMs, limitMs: config.upTimeoutMs });
}

export function startService(view: View, run: Run, green: Release): Next {
  if (!hasService(green) || green.service.stage === "started" || green.volume) return null;
  const [certificatesFrom, deadlineMs] = [certificateSource(view, run), view.config.healthyDeadlineMs];
  const rehearses = usesVolume(view.state, green) && green.service.volume?.rehearse !== false;
  return startStep({ release: green, rebuild: rebuildIn(run), certificatesFrom, deadlineMs, rehearses });
}

const ISSUER_WAIT_MS = { shortest: 15_000, longest: 120_000 };

/** Gets missing certificates. The issuer reaches a release only through the address, so this comes after the switch. */
export function certify({ state, seen, config }: View, release: Release | undefined, mayFailRelease = false): Next {
  if (!hasService(release) || !hasTraffic(state, release.id) || seen.has(CERTIFIED, release.id)) return null;
  if (uncoveredDomains(release.service).length === 0) return null;
  const [blue, { domains }] = [withRole(state, "live"), release.service];
  const required = wouldCutOff(blue, domains) ? domains.slice(0, 1) : securedBy(blue);
  const otherwise = Math.max(ISSUER_WAIT_MS.shortest, Math.min(ISSUER_WAIT_MS.longest, config.switchDeadlineMs));
  // Waiting for a certificate that visitors need is an outage. If there is a blue to go back to, `maxOutage` limits it.
  const needed = mayFailRelease && blue ? Math.max(ISSUER_WAIT_MS.shortest, config.maxOutageMs) : otherwise;
  return certifyStep({ release, required, mayFailRelease, waitMs: { needed, otherwise } });
}

/** A worker that cannot start has usually exited within this time. Waiting for it lets even a short watch see that. */
const FIRST_MOMENTS_MS = 2000;
/**
 * A first try can fail on a healthy machine too, if the connection or the claim has been lost since it was last used.
 */
const RETRY_MS = { workers: 8000, shutDown: 3000 };

function stopWorkers({ seen }: View, release: Release | undefined): Next {
  if (!mayRunWorkers(release) || seen.has(WORKERS_STUCK, release.id)) return null;
  return workersStep({ release, areRunning: false, mayFailRelease: false, retryMs: RETRY_MS.workers, settleMs: 0 });
}

/**
 * Stops blue's workers before a deploy's move to 100%, so that they never run on a release that has lost the traffic.
 * Going back never waits for this.
 */
export function stopBluesWorkers(view: View, green: Release): Next {
  return holderOf(view.state) === green.id ? null : stopWorkers(view, withRole(view.state, "live"));
}

/** Moves the workers to the release that has the traffic. They start only once all others are known to have stopped. */
export function alignWorkers(view: View, mayFailRelease = false): Next {
  const { state, seen, config } = view;
  const { toStop: others, toStart } = misplacedWorkers(state);
  const toStop = others.filter((release) => !isKeptWhileOff(view, release));
  if (toStop.length > 0) return firstOf(toStop, (release) => stopWorkers(view, release));
  if (!toStart || seen.has(WORKERS_STUCK, toStart.id)) return null;
  if (state.foreignWorkers?.length && !seen.get(FOREIGN_WORKERS_OFF))
    return seen.has(FOREIGN_WORKERS_OFF) ? null : locateForeignWorkersStep({});
  // A new release is watched next, and the watch counts towards FIRST_MOMENTS_MS.
  const settleMs = Math.max(0, FIRST_MOMENTS_MS - (mayFailRelease ? config.watchMs : 0));
  return workersStep({ release: toStart, areRunning: true, mayFailRelease, retryMs: RETRY_MS.workers, settleMs });
}

/** Gives the containers their `stopTimeout` before the machine is destroyed, unless it has just failed to answer. */
export function shutDown({ state, seen }: View, release: Release): Next {
  if (!hasService(release) || ["created", "installed"].includes(release.service.stage) || isRollbackUnderWay(state))
    return null;
  if (release.volume?.stage === "waiting") return null;
  const isSettled = seen.has(SHUT_DOWN, release.id) || seen.has(WORKERS_STUCK, release.id);
  return isSettled ? null : shutDownStep({ release, retryMs: RETRY_MS.shutDown });
}
