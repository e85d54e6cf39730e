// Data on a machine, and work that is in hand there, are not destroyed unasked.
import { until } from "../support/until.js";
import { DJANGO_PORT, djangoImage, GITEA_HEALTH, GITEA_PORT, giteaImage } from "./bed/stock.js";
import { useBed } from "./bed/use-bed.js";
import { buildAt, IMAGE, openShop } from "./shop.js";

const bed = useBed("digitalocean");

const BARE = { migrate: undefined, workers: undefined };

const refusal = (path: string) => ({
  code: "data-on-machine",
  hint: expect.stringContaining(`scratch: ["${path}"]`),
});

test("Gitea's volume and Django's SQLite file stop a deploy until they are scratch, and a rollback keeps the file", async () => {
  const { project, change } = await openShop(bed, { ...BARE, port: DJANGO_PORT }, { environment: { keepBlue: "1h" } });
  const run = project.expectOutcome.bind(project);
  await bed.registry.pushImage(`${IMAGE}:gitea`, giteaImage());
  for (const build of ["v1", "v2"])
    await bed.registry.pushImage(`${IMAGE}:${build}`, djangoImage({ build, hasSqlite: true }));

  change({ port: GITEA_PORT }, { checks: [{ path: GITEA_HEALTH }] });
  expect((await run("rejected", ["deploy", "gitea"])).error).toMatchObject(refusal("/data"));
  expect(bed.guests()).toEqual([]);

  change({});
  await run("deployed", ["deploy", "v1"]);
  const { live } = await run("deployed", ["deploy", "v2"]);
  await bed.request("/notes", { method: "POST", body: "milk" });
  for (const command of ["plan", "deploy"])
    expect((await run("invalid", [command, "v3"])).error).toMatchObject(refusal("/app/db.sqlite3"));

  const { leftovers } = await run("restored", ["rollback", "v1"]);
  expect(leftovers).toMatchObject([{ id: live.id, reason: expect.stringContaining("/app/db.sqlite3") }]);
  expect(await buildAt(bed)).toBe("v1");
  expect(await bed.guest(live.id).exec("docker cp cutover-app:/app/db.sqlite3 - | grep -ac milk")).toBe("1\n");

  await bed.request("/notes", { method: "POST", body: "eggs" });
  change({ scratch: ["/app/db.sqlite3"] });
  await run("ok", ["plan", "v2"]);
  expect((await run("unchanged", ["deploy", "v1"])).leftovers).toEqual([]);
  expect(bed.guests()).toHaveLength(1);
});

test("a command of `exec` keeps its machine, a killed worker is named, and one that crashes needs attention", async () => {
  const script = "trap '' TERM; until [ -e /crash ]; do sleep 0.1; done; echo no queue; exit 3";
  const shop = await openShop(bed, { migrate: undefined, workers: { jobs: ["sh", "-c", script] }, stopTimeout: "1s" });
  const run = shop.project.expectOutcome.bind(shop.project);
  const blue = (await shop.deploy("v1")).live;
  const backfill = shop.project.start([
    "exec",
    "--",
    "sh",
    "-c",
    "echo begun >&2; until [ -e /end ]; do sleep 0.1; done",
  ]);
  await backfill.waitFor(/begun/);

  const deployed = await shop.deploy("v2");

  const cutShort = [expect.stringMatching(/^The worker jobs of v1 .* was killed/)];
  expect(deployed).toMatchObject({ cutShort, leftovers: [{ id: blue.id, reason: expect.stringContaining("exec") }] });
  expect((await run("ok", ["history"])).runs[0].cutShort).toEqual(cutShort);
  await bed.guest(blue.id).exec("docker exec $(docker ps -q -f name=cutover-exec) touch /end || true");
  expect((await backfill.finished).code).toBe(0);
  expect([(await run("ok", ["prune"])).leftovers, bed.guests().length]).toEqual([[], 1]);

  await bed.live().exec("docker exec cutover-worker-jobs touch /crash || true");
  const restarts = "docker inspect --format '{{.RestartCount}}' cutover-worker-jobs";
  await until("it has crashed often", async () => Number(await bed.live().exec(restarts)) >= 5);
  expect((await run("attention", ["canary"])).error).toMatchObject({
    code: "workers-not-running",
    message: expect.stringContaining("the worker jobs"),
    diagnostics: expect.stringContaining("no queue"),
  });
});
