// From `init --image` to production, as a new user would go on EC2. The tutorial's test does it on DigitalOcean.
import { executablePath } from "../../src/system/paths.js";
import { createProject, type Project } from "../support/project.js";
import { until } from "../support/until.js";
import type { Bed } from "./bed/bed.js";
import { useBed } from "./bed/use-bed.js";
import { expectSecretsHidden } from "./secrets.js";
import { buildAt, workersAreOn } from "./shop.js";

const GREETING = `it's "two"\nlines $HOME \`id\` \\ ☃ {env.HOME}\n`;

async function expectBrokenImageRejected(bed: Bed, project: Project, image: string) {
  await bed.registry.push(`${image}:v3`, { fault: "exits" });
  const broken = await project.expectOutcome("rejected", ["deploy", "v3"]);
  expect(broken.error).toMatchObject({
    code: "container-failed",
    diagnostics: expect.stringContaining("SHOP_CURRENCY"),
  });
  expect([await buildAt(bed, `https://${bed.domain}`), bed.guests().length]).toEqual(["v2", 1]);
  expect((await project.run(["logs", "failed"], { json: false })).stdout).toContain("SHOP_CURRENCY is missing");
}

/** `env` unsets the app's secrets, which must be masked all the same. */
async function expectLogsExecAndShell(bed: Bed, project: Project, env: Record<string, undefined>) {
  const { database, domain } = bed;
  await bed.request(`https://${domain}/log/${encodeURIComponent(`connecting to ${database.url}`)}`);
  const following = project.start(["logs", "--follow"], { json: false, env });
  await until("the line shows", () => following.output.stdout.includes("connecting to"));
  following.kill("SIGINT");
  const shown = await project.expectOutcome(
    "error",
    ["exec", "--", "sh", "-c", 'echo "$CUTOVER_VERSION $REDIS_URL"; exit 7'],
    { env },
  );
  const shell = await project.spawn([
    "sh",
    "-c",
    `echo 'id -un' | "$0" "$1" ssh`,
    process.execPath,
    executablePath("cutover"),
  ]).finished;
  expect(shown).toMatchObject({ exitCode: 7, stdout: expect.stringMatching(/^v1 /) });
  expect([shell.code, shell.stdout]).toEqual([0, "root\n"]);
  expect((await following.finished).stdout + shown.stdout).not.toContain(database.password);
  await until("the follower ends", async () => (await bed.live().attempt("pgrep -f '^docker logs'")).code === 1);
}

describe("on ec2", () => {
  const bed = useBed("ec2");

  test("an app goes from init through v1, v2 and a rollback, over HTTPS and with no shell", async () => {
    const { registry, database, pebble, domain, cloud } = bed;
    const image = `${registry.ecr}/shop`;
    const site = `https://${domain}`;
    const [digest] = [await registry.push(`${image}:v1`), await registry.push(`${image}:v2`)];
    const project = await createProject({ config: null, env: { ...cloud.env, REDIS_URL: database.url } });
    const run = project.expectOutcome.bind(project);

    await run("ok", ["init", "--platform", "ec2", "--image", image, "--domain", domain]);
    const service = `port: 8080, migrate: ["app", "migrate"], workers: { jobs: ["app", "worker"] },
      env: () => ({ REDIS_URL: secret(process.env.REDIS_URL), GREETING: ${JSON.stringify(GREETING)} }),
      acme: ${JSON.stringify(pebble.acme)},`;
    const pace = `endpoint: { ca: ${JSON.stringify(pebble.root)} }, interval: "250ms", passes: 2, watch: "0s", drain: "0s",`;
    const config = project
      .read("orchestrator.config.ts")
      .replace("defineConfig,", "defineConfig, secret,")
      .replace("port: 3000,", () => service)
      .replace(/ami: .*/, `ami: "${cloud.options.ami}",`)
      .replace("checks:", `${pace} checks:`);
    project.write("orchestrator.config.ts", config);

    // DNS knows nothing yet.
    const first = await run("deployed", ["deploy", "v1"]);
    expect(first.warnings).toContainEqual(expect.stringContaining(`"${domain}. A ${bed.address()}"`));
    bed.dns.point(domain, bed.address());
    await run("unchanged", ["deploy", "v1"]);
    const { serial, headers } = await bed.request(`${site}/note`, { method: "PUT", body: "milk" });
    expect(headers).toMatchObject({ "x-cutover-release": first.live.id, "x-cutover-version": "v1" });
    expect(JSON.parse((await bed.request(`${site}/env/GREETING`)).body).value).toBe(GREETING);
    expect(await bed.request(`http://${domain}/a?b`)).toMatchObject({
      status: 308,
      headers: { location: `${site}/a?b` },
    });

    const second = await run("deployed", ["deploy", "v2"]);
    await workersAreOn(bed, second.live);

    await expectBrokenImageRejected(bed, project, image);

    // The tag has moved, and this runner has none of the app's secrets.
    await registry.push(`${image}:v1`, { build: "other code" });
    const env = { REDIS_URL: undefined };
    const { live, leftovers } = await run("restored", ["rollback", "--from", "v2"], { env });
    await workersAreOn(bed, live);
    expect([await buildAt(bed, site), leftovers]).toEqual(["v1", []]);
    expect(await bed.live().exec("docker inspect --format '{{.Config.Image}}' cutover-app")).toContain(digest);
    expect(await bed.request(`${site}/note`)).toMatchObject({ body: "milk", serial });
    const migrated = (await database.runs("migration")).map(({ build }) => build).sort();
    expect(migrated).toEqual(["v1", "v2", "v3"]);
    expect([pebble.issued(), await database.overlaps()]).toEqual([1, []]);

    const guest = bed.live();
    await expectSecretsHidden(project, guest, [database.password]);
    const listening = await guest.exec("ss -Hltn | awk '{ print $4 }' | grep -v '^127' | sed 's/.*://' | sort -un");
    expect(listening.split("\n").filter(Boolean)).toEqual(["22", "80", "443"]);

    await expectLogsExecAndShell(bed, project, env);

    await run("destroyed", ["destroy", "--yes"]);
    expect(await cloud.inventory()).toEqual([]);
  });
});
