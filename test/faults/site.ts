// One deployed environment on the stand-in DigitalOcean, behind a proxy, which the tests of a suite use in turn.
import type { CloudConfigParts } from "../support/clouds/cloud.js";
import type { StandInMachine } from "../support/clouds/machine.js";
import { startDigitalOcean } from "../support/digitalocean/start.js";
import { startFaultProxy, type FaultProxy } from "../support/fault-proxy.js";
import { get } from "../support/load.js";
import { matrixTest } from "../support/matrix.js";
import { code, Project } from "../support/project.js";
import { until } from "../support/until.js";

const MAX_OUTAGE_MS = 2000;
/** For one move on a busy machine. With the outage, it is less than the time limit of one call to the cloud. */
const SLACK_MS = 15_000;

export const MOVE = /^POST \/v2\/reserved_ips\/[\d.]+\/actions$/;
export const HOLDER = /^GET \/v2\/reserved_ips\/[\d.]+$/;

type Cloud = Awaited<ReturnType<typeof startDigitalOcean>>;

interface Setting {
  config?: CloudConfigParts;
  /** The last word on the config's text. */
  rewrite?: (text: string) => string;
  env?: Record<string, string>;
}

class Site {
  readonly project: Project;
  private releases = 0;

  constructor(
    readonly cloud: Cloud,
    readonly api: FaultProxy,
    private readonly setting: Setting,
  ) {
    const env = { ...cloud.env, DIGITALOCEAN_API_URL: api.url, ...setting.env };
    this.project = new Project(cloud.port, { config: null, env });
    this.configure();
  }

  /** Writes the suite's config, with these changes. */
  configure(changes: CloudConfigParts = {}) {
    const { config = {}, rewrite = (text) => text } = this.setting;
    const timings = {
      maxOutage: `${MAX_OUTAGE_MS}ms`,
      healthyDeadline: "15s",
      watch: code('process.env.WATCH ?? "100ms"'),
    };
    const environment = { ...timings, ...config.environment, ...changes.environment };
    this.project.configure({ config: rewrite(this.cloud.config({ ...config, ...changes, environment })) });
  }

  nextVersion = (behaviour?: string) => [`v${++this.releases}`, behaviour].filter(Boolean).join("-");

  /** The machine that has the address. */
  holder = () => this.cloud.machine(this.cloud.addresses()[0].holder);

  ids = () => this.cloud.machines().map(({ id }) => id);

  /** Deploys a new version, and returns its machine. */
  async deploy() {
    await this.project.expectOutcome("deployed", ["deploy", this.nextVersion()]);
    return this.holder();
  }

  async expectServing({ id, version }: StandInMachine, path = "/") {
    const reply = await get(`http://${this.cloud.addresses()[0].host}:${this.cloud.port}${path}`);
    expect({ holder: this.holder().id, ...reply }).toMatchObject({ holder: id, status: 200, version });
  }

  /** Deploys a new version up to its watch. Then `strike` starts a fault, and green falls sick. */
  async failInWatch(strike: () => void) {
    const blue = this.holder();
    const run = this.project.start(["deploy", this.nextVersion()], { env: { WATCH: "3m" } });
    await run.waitFor(/Watch /);
    const green = this.holder();
    expect(green.id).not.toBe(blue.id);
    strike();
    green.behaviour = "sick";
    const isBack = () => this.holder() === blue;
    /** Fails unless blue has the address again within `maxOutage` and one move. */
    const backInTime = async () => {
      await until("", () => isBack() || !run.isRunning(), MAX_OUTAGE_MS + SLACK_MS).catch(() => {});
      if (!isBack()) throw new Error(`The address did not go back in time:\n${run.output.stderr}`);
    };
    return { blue, green, run, backInTime };
  }

  /** Blue serves and is live, and no run is open. */
  async expectSettledOn(blue: StandInMachine) {
    await this.expectServing(blue);
    const status = await this.project.expectOutcome("ok", ["status"]);
    expect(status).toMatchObject({ live: { version: blue.version }, interrupted: null, running: null });
  }

  async close() {
    await this.project.cleanUp().finally(() => Promise.all([this.api.stop(), this.cloud.stop()]));
  }
}

/**
 * Returns a `test` whose body gets the suite's site, with one release live. Each body leaves it so. After one that fails,
 * the next gets a new site. Its `matrix` is the same for a case that runs only in `test:crash`.
 */
export function useSite(setting: () => Setting = () => ({})) {
  let site: Site | undefined;
  let isSound = false;
  afterAll(() => site?.close());
  const onSite = (declare: typeof matrixTest) => (name: string, body: (site: Site) => Promise<void>) =>
    declare(name, async () => {
      const isNew = !isSound;
      isSound = false;
      if (isNew) {
        await site?.close();
        const cloud = await startDigitalOcean();
        site = new Site(cloud, await startFaultProxy(cloud.env.DIGITALOCEAN_API_URL), setting());
        await site.deploy();
      }
      site.api.heal();
      site.cloud.resetFaults();
      site.configure();
      await body(site);
      isSound = true;
    });
  return Object.assign(onSite(test), { matrix: onSite(matrixTest) });
}

/** Fails with all that the command printed. */
export async function expectExit(run: ReturnType<Project["start"]>, exit: number) {
  const { code, result, stdout, stderr } = await run.finished;
  if (code !== exit) throw new Error(`The command should exit ${exit}, but exited ${code}:\n${stderr}${stdout}`);
  return result;
}
