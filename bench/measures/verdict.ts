// How long after a fault a deploy has ended as rejected, on real guests. They share the runner's clock.
import { startBed } from "../../test/real/bed/bed.js";
import { IMAGE, openShop } from "../../test/real/shop.js";
import { CHECKS, type Project } from "../../test/support/project.js";
import { reportFromBed } from "../support/on-guests.js";
import { median } from "../support/report.js";
import { atEnd } from "../support/rig.js";
import { alternate } from "../support/timing.js";

/** The default pace, and no deadline that could stand in for a verdict. */
const PACE = { interval: undefined, healthyDeadline: "30m" };

const SAY_WHEN = "echo failed at $(date +%s%3N)";
const FAILS = ["python3", "-c", "import sys, time; print('failed at', int(time.time() * 1000)); sys.exit(3)"];
const TIMED_DOCKER = `#!/bin/sh\n/usr/bin/docker "$@" || { ${SAY_WHEN} >&2; exit 1; }\n`;
const FAILING_UNIT = `#!/bin/sh
printf '#!/bin/sh\\n%s\\nexit 3\\n' '${SAY_WHEN}' >/opt/app
printf '[Service]\\nExecStart=/bin/sh /opt/app\\nRestart=always\\n' >/etc/systemd/system/app.service
systemctl start app`;

/** From the first failure that its last lines show. */
async function secondsLate(project: Project, version: string, cause: string): Promise<number> {
  const { error } = await project.expectOutcome("rejected", ["deploy", version]);
  const [, failedAt] = /failed at (\d+)/.exec(error.diagnostics) ?? [];
  if (error.code !== cause || !failedAt) throw new Error(`Expected ${cause} and a time: ${JSON.stringify(error)}`);
  return (Date.now() - Number(failedAt)) / 1000;
}

await reportFromBed(async (rounds) => {
  const bed = await startBed("digitalocean");
  atEnd(bed.stop);
  await bed.registry.push(`${IMAGE}:v1`);

  async function fail(opening: Promise<Project>, cause: string, version = "v1") {
    const project = await opening;
    return secondsLate(project, version, cause).finally(() => project.cleanUp().finally(bed.reset));
  }
  const script = (userData: string) =>
    bed.project({ options: { userData }, environment: { ...PACE, checks: CHECKS, ssh: true } });
  const service = async (keys: object) => (await openShop(bed, keys, { environment: PACE })).project;

  const samples = await alternate(rounds, {
    "a boot script fails": () => fail(script(`#!/bin/sh\n${SAY_WHEN}\nexit 100`), "boot-failed"),
    "a unit keeps restarting": () => fail(script(FAILING_UNIT), "unit-failed"),
    "a pull fails": () => {
      bed.nextDisk.files = { "/usr/local/bin/docker": TIMED_DOCKER };
      return fail(service({}), "image-not-found", "missing");
    },
    "a migration fails": () => fail(service({ migrate: FAILS }), "migration-failed"),
    "the app exits": () => fail(service({ command: FAILS }), "container-failed"),
  });
  return Object.entries(samples).map(([fault, seconds]) => ({
    title: `Slowest rejection after ${fault}`,
    measured: `a median of ${median(seconds).toFixed(1)} s`,
    value: Math.max(...seconds),
    unit: "s",
    target: 15,
  }));
});
