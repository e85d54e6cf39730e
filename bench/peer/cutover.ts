// cutover as a side of the comparison: today's build, or the last release's.
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { packageRoot } from "../../src/system/paths.js";
import { buildReleased } from "../../test/compat/released.js";
import { code } from "../../test/support/project.js";
import { atEnd } from "../support/rig.js";
import { timeToExit } from "../support/timing.js";
import { openSite } from "./site.js";
import { APP, type Stage } from "./stage.js";

/** Takes back what the tests' configs shorten. */
const DEFAULTS = Object.fromEntries(
  ["interval", "passes", "healthyDeadline", "switchDeadline", "maxOutage", "watch", "drain", "lease"].map((key) => [
    key,
    undefined,
  ]),
);

/** These come after the switch. They are not zero, so that whatever is done for them beforehand is still timed. */
const SHORT_WAITS = { watch: "1s", drain: "2s" };

/** Returns the folder of that commit's package. */
export function buildCommit(commit: string): string {
  const folder = mkdtempSync(join(tmpdir(), "cutover-bench-"));
  atEnd(() => rmSync(folder, { recursive: true }));
  buildReleased(folder, commit);
  return folder;
}

/** `keys` are those of the environment that are not the default. */
export async function openCutover(stage: Stage, keys: object = {}, build = packageRoot()) {
  const bed = await stage.newBed();
  const service = {
    image: code(`({ version }) => \`${stage.repository}:\${version}\``),
    port: APP.port,
    registry: { username: stage.login.username, password: code("process.env.REGISTRY_PASSWORD") },
    env: code("() => ({ REDIS_URL: secret(process.env.REDIS_URL), SETTING: process.env.SETTING })"),
    migrate: stage.has("migration") ? ["app", "migrate"] : undefined,
    workers: stage.has("workers") ? { jobs: ["app", "worker"] } : undefined,
  };
  const parts = (more: object) => ({
    options: stage.machines > 1 ? { count: stage.machines, balancer: true } : {},
    environment: {
      ...{ ...DEFAULTS, ...(!stage.has("default-waits") && SHORT_WAITS) },
      ...{ service, checks: [{ path: APP.check }], ...keys, ...more },
    },
  });
  const project = await bed.project(parts({ passes: 1, ...SHORT_WAITS }));
  atEnd(() => project.cleanUp());
  Object.assign(project.env, stage.variables);

  const program = stage.has("library")
    ? [join(packageRoot(), "bench/peer/through-library.js"), join(build, "dist/index.js")]
    : [join(build, "dist/cutover.js")];
  const start = (...args: string[]) => project.spawn([process.execPath, ...program, ...args]);
  let origins: string[] = [];
  const site = await openSite(stage, {
    origins: () => origins,
    deploy: (version) => start("deploy", version),
    rollBack: (version) => start("rollback", version),
    restart(_version, variables) {
      Object.assign(project.env, variables);
      return start("restart");
    },
  });
  const status = await project.spawn([process.execPath, join(build, "dist/cutover.js"), "status", "--json"]).finished;
  origins = [new URL(status.result.url).origin];

  /** Lays more keys over the site's own, in place of those that it was last given. */
  const configure = (more = {}) => project.configure({ config: bed.config(parts(more)) });
  configure();
  return { ...site, bed, configure, prepare: () => timeToExit(() => start("prepare")) };
}
