// What is done on the machines themselves: letting cutover in, and a service's containers, certificates and workers.
import {
  hasService,
  mayRunWorkers,
  misplacedWorkers,
  securedBy,
  uncoveredDomains,
  wouldCutOff,
} from "../model/service.js";
import { hasTraffic, holderOf, withRole } from "../model/queries.js";
import type { Release, Run } from "../model/state.js";
import { isKeptWhileOff } from "./data.js";
import { firstOf, type Next } from "./step.js";
import type { View } from "./view.js";

/** A rollback waits for SSH only where nothing would run without it. */
export function connect(run: Run, green: Release): Next {
  const { ssh, service, machines } = green;
  if (!ssh || (run.command === "rollback" && !service)) return null;
  return machines.every(({ id }) => ssh.hostKeys[id]?.isInUse) ? null : { kind: "connect", release: green };
}

export function install(green: Release): Next {
  return hasService(green) && green.service.stage === "created" ? { kind: "install", release: green } : null;
}

/** A release that failed, or was stopped, may have left its migration running. */
export function outlastMigrations({ state }: View, green: Release): Next {
  return firstOf(state.releases, (release) =>
    release !== green && hasService(release) && release.service.stage === "migrating"
      ? { kind: "await-migration", release }
      : null,
  );
}

export function runMigration(green: Release): Next {
  const isDue = hasService(green) && green.service.hasMigration;
  return isDue && ["installed", "migrating"].includes(green.service.stage) ? { kind: "migrate", release: green } : null;
}

export function startService(green: Release): Next {
  return hasService(green) && green.service.stage !== "started" ? { kind: "start", release: green } : null;
}

/** An issuer reaches a release only through the address. `isOnTrial`: a certificate that is due and missing fails it. */
export function certify({ state, seen }: View, release: Release | undefined, isOnTrial = false): Next {
  if (!hasService(release) || !hasTraffic(state, release.id) || seen.run.certified.has(release.id)) return null;
  if (uncoveredDomains(release.service).length === 0) return null;
  const [blue, { domains }] = [withRole(state, "live"), release.service];
  const required = wouldCutOff(blue, domains) ? domains.slice(0, 1) : securedBy(blue);
  return { kind: "certify", release, isOnTrial, required };
}

function stopWorkers({ seen }: View, release: Release | undefined): Next {
  if (!mayRunWorkers(release) || seen.epoch.workersStuck.has(release.id)) return null;
  return { kind: "workers", release, areRunning: false, isOnTrial: false };
}

/** Before a deploy's move to 100%, so that they never run on a release that has lost the traffic. No way back waits for this. */
export function stopBluesWorkers(view: View, green: Release): Next {
  return holderOf(view.state) === green.id ? null : stopWorkers(view, withRole(view.state, "live"));
}

/** The workers of the release that has the traffic start only once all others are known to have stopped. */
export function alignWorkers(view: View, isOnTrial = false): Next {
  const { toStop: others, toStart } = misplacedWorkers(view.state);
  const toStop = others.filter((release) => !isKeptWhileOff(view, release));
  if (toStop.length > 0) return firstOf(toStop, (release) => stopWorkers(view, release));
  if (!toStart || view.seen.epoch.workersStuck.has(toStart.id)) return null;
  const { areForeignWorkersOff } = view.seen.run;
  if (view.state.foreignWorkers?.length && !areForeignWorkersOff)
    return areForeignWorkersOff === undefined ? { kind: "locate-foreign-workers" } : null;
  return { kind: "workers", release: toStart, areRunning: true, isOnTrial };
}

/** Workers also count as stopped where Docker is down, and such a release could not take the traffic back. */
export function checkNewStandby({ state, seen }: View, run: Run | null): Next {
  const standby = withRole(state, "standby");
  const isDue = run?.outcome === "deployed" && hasService(standby) && standby.service.workers === "stopped";
  return isDue && !seen.run.standbyChecked ? { kind: "check-new-standby", release: standby } : null;
}

/** Gives the containers their `stopTimeout` before the machine goes, unless it has just been found not to answer. */
export function shutDown({ state, seen }: View, release: Release): Next {
  const isHurried = state.run?.command === "rollback" && state.run.outcome === null;
  if (!hasService(release) || ["created", "installed"].includes(release.service.stage) || isHurried) return null;
  const isSettled = seen.run.shutDown.has(release.id) || seen.epoch.workersStuck.has(release.id);
  return isSettled ? null : { kind: "shut-down", release };
}
