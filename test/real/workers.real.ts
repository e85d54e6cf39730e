// Workers, certificates and SSH sessions, through reboots, dead machines and an sshd that does not answer.
import type { Project } from "../support/project.js";
import { until } from "../support/until.js";
import { useBed } from "./bed/use-bed.js";
import { buildAt, IMAGE, openSecureShop, openShop, workersAreOn } from "./shop.js";

const bed = useBed("digitalocean");

const WHILE_PAUSED = ["sh", "-c", "for _ in $(seq 600); do [ ! -s pause ] || sleep 0.1; done"];

/** Deploys v2, and meanwhile ends the shell that waits on blue for the next script. Green's must not outlast cutover. */
async function replaceAndEndBluesShell(project: Project) {
  await bed.registry.push(`${IMAGE}:v2`);
  project.write("pause", "yes");
  const deploying = project.start(["deploy", "v2"]);
  await deploying.waitFor(/afterCreate/);
  const blue = bed.live();
  await until("a shell waits on blue", async () => (await blue.attempt("pkill -KILL -fx 'sh -s'")).code === 0);
  await until("its session has ended", async () => (await blue.attempt("pgrep -x sudo")).code === 1);
  project.write("pause", "");

  const { result } = await deploying.finished;
  expect(result).toMatchObject({ outcome: "deployed", leftovers: [] });
  expect(deploying.output.stderr).not.toMatch(/FAILED|Stop the .*SSH to/);
  await until(
    "green has no session",
    async () => (await bed.live().attempt("pgrep -x sudo || pgrep -u cutover")).code === 1,
  );
  return result;
}

test("workers follow the traffic through an ended shell and reboots, and a rollback does not wait for a hung sshd", async () => {
  const environment = { keepBlue: "1h", hooks: { afterCreate: WHILE_PAUSED } };
  const shop = await openShop(bed, { stopTimeout: "1s" }, { environment });
  const blue = (await shop.deploy("v1")).live;
  const green = (await replaceAndEndBluesShell(shop.project)).live;

  await Promise.all(bed.guests().map((guest) => guest.reboot()));
  await until("the app is back", async () => (await buildAt(bed).catch(() => null)) === "v2");
  await workersAreOn(bed, green);
  await until("the standby is back", async () => (await bed.guest(blue.id).attempt("curl -fs localhost")).code === 0);

  for (const guest of bed.guests()) await guest.exec("systemctl start ssh; systemctl kill -s STOP ssh");
  const rollingBack = shop.project.start(["rollback", "--keep-failed"]);
  await rollingBack.waitFor(/Stop the workers/);
  expect(await buildAt(bed)).toBe("v1");
  const { result } = await rollingBack.finished;
  expect(result).toMatchObject({ outcome: "attention", live: { id: blue.id }, error: { code: "workers-not-running" } });
  expect(result.leftovers.map(({ id }) => id)).toEqual([green.id, `${green.id}/workers`, `${blue.id}/workers`]);
  await workersAreOn(bed, green);

  for (const guest of bed.guests()) await guest.exec("systemctl kill -s CONT ssh");
  const { leftovers } = await shop.project.expectOutcome("ok", ["resume"]);
  expect(leftovers.map(({ id }) => id)).toEqual([green.id]);
  await workersAreOn(bed, blue);
  expect(await bed.database.overlaps()).toEqual([]);
  const rotation = "docker inspect --format '{{.HostConfig.LogConfig.Config}}' $(docker ps -aq) | sort -u";
  expect(await bed.live().exec(rotation)).toBe("map[max-file:3 max-size:10m]\n");
});

test("a machine whose Docker has stopped, or whose sudo refuses, says so, and holds no workers up", async () => {
  const shop = await openShop(bed, { migrate: undefined }, { environment: { keepBlue: "1h" } });
  await shop.deploy("v1");
  await bed.live().exec("systemctl stop docker.socket docker");
  expect((await shop.project.expectOutcome("ok", ["logs"])).stdout).toContain("Docker, which is not running");
  expect((await shop.project.expectOutcome("error", ["exec", "--", "true"])).error.code).toBe("docker-failed");
  await bed.registry.push(`${IMAGE}:v2`);

  const { result, stderr } = await shop.project.start(["deploy", "v2"]).finished;
  await bed.live().exec("rm /etc/sudoers.d/cutover");

  expect(result).toMatchObject({ outcome: "deployed", standby: null, leftovers: [] });
  expect(stderr).not.toMatch(/could not be stopped/);
  await workersAreOn(bed, result.live);
  expect((await shop.project.expectOutcome("error", ["logs"])).error.code).toBe("machine-refused");
});

test("a certificate that the live machine renewed reaches the next release, although that machine died after a canary", async () => {
  const { domain } = bed;
  const shop = await openSecureShop(bed);
  const serial = () =>
    bed.request(`https://${domain}/`).then(
      (reply) => reply.serial,
      () => null,
    );
  await shop.deploy("v1");
  const first = await serial();

  // Caddy gets a new one when it starts without any, and stores it as it does a renewal.
  await bed.live().exec("rm -r /var/lib/cutover/*/certificates && docker restart cutover-proxy");
  const renewed = await until("there is a new certificate", serial);
  expect(renewed).not.toBe(first);
  await shop.project.expectOutcome("healthy", ["canary"]);
  await bed.live().powerOff();
  await shop.deploy("v2");

  expect([await serial(), await buildAt(bed, `https://${domain}/`)]).toEqual([renewed, "v2"]);
});
