// What a kill, a person or an image may do to a service's machine, which is too rare for every run of `test:real`.
import { until } from "../support/until.js";
import { useBed } from "./bed/use-bed.js";
import { openShop } from "./shop.js";

const bed = useBed("digitalocean");

const WAITS_TO_PULL = `#!/bin/sh
[ "$1" != pull ] || for _ in $(seq 600); do [ -e /go-on ] || sleep 0.1; done
exec /usr/bin/docker "$@"
`;

test("a registry's login leaves the machine with the pull, also where the deploy has been killed meanwhile", async () => {
  const image = `${bed.registry.private}/shop:v1`;
  await bed.registry.push(image);
  const { project } = await openShop(bed, { image, registry: bed.registry.login });
  bed.nextDisk.files = { "/usr/local/bin/docker": WAITS_TO_PULL };
  const hasLogin = async () => (await bed.guests()[0].attempt("grep -rq auths /run/cutover-pull")).code === 0;

  const deploying = project.start(["deploy", "v1"]);
  await deploying.waitFor(/Pull the image/);
  await until("the machine has logged in", hasLogin);
  deploying.killGroup();
  await deploying.finished;
  const [guest] = bed.guests();
  await until("its connection has ended", async () => (await guest.attempt("pgrep -u cutover -x sshd")).code === 1);
  await guest.exec("touch /go-on");

  await until("the login is gone", async () => !(await hasLogin()));
  await project.expectOutcome("deployed", ["deploy", "v1"]);
  expect(await hasLogin()).toBe(false);
});

test("a rollback to a standby that has lost a worker's container starts the rest, and names the remedy", async () => {
  const workers = { jobs: ["app", "worker"], mail: ["app", "worker"] };
  const shop = await openShop(bed, { workers }, { environment: { keepBlue: "1h" } });
  const blue = (await shop.deploy("v1")).live;
  await shop.deploy("v2");
  await bed.guest(blue.id).exec("docker rm cutover-worker-mail");

  const { leftovers } = await shop.project.expectOutcome("restored", ["rollback"]);

  expect(leftovers).toMatchObject([{ id: `${blue.id}/workers`, reason: expect.stringContaining("--replace") }]);
  await until("one worker runs", async () => (await bed.database.working()).join() === blue.id);
  expect((await shop.deploy("v1", "deployed", {}, "--replace")).leftovers).toEqual([]);
});

test.each([
  ["no shell", "daemon"],
  ["no home", "nobody"],
])("an `ssh.user` that exists with %s is named as the cause", async (_, user) => {
  const shop = await openShop(bed, {}, { environment: { ssh: { user }, healthyDeadline: "20s" } });

  expect((await shop.deploy("v1", "error")).error).toMatchObject({
    code: "ssh-unreachable",
    hint: expect.stringContaining("`ssh.user`"),
  });
});
