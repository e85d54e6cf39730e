// Real kills in the steps of a service. Each is followed by the same command, which the next kill may cut short in turn.
import { until } from "../support/until.js";
import { useBed } from "./bed/use-bed.js";
import { drillsOn } from "./drills.js";
import { IMAGE, openShop } from "./shop.js";

const bed = useBed("digitalocean");

const workersOf = (release: string, state: string) => new RegExp(`"${release}-\\w+","changes":\\{"workers":"${state}"`);

test("a service's deploys and rollbacks are killed in each step, and never overlap workers or migrations", async () => {
  const environment = { keepBlue: "1h", switchDeadline: "5s" };
  const { project, deploy } = await openShop(bed, { migrate: ["app", "migrate", "--seconds", "3"] }, { environment });
  const drill = drillsOn(bed, project);

  await deploy("v1");
  for (const version of ["v2", "v4", "v5"]) await bed.registry.push(`${IMAGE}:${version}`);
  await bed.registry.push(`${IMAGE}:v3`, { fault: "bad-worker" });

  // By its own clock it might end before the kill that is aimed at it.
  await bed.database.holdMigrations();
  await drill(
    ["deploy", "v2"],
    [
      ["before the first connection", /"stack-ready"/],
      ["while the host key changes", /"isInUse":false/, 60],
      ["during the pull", /"isInUse":true/, 700],
      ["as the migration begins", /"stage":"migrating"/, 150],
      ["during the migration", /"stage":"migrating"/, 1200, () => bed.database.holdMigrations(false)],
      ["as the containers start", /"stage":"migrated"/, 200],
      ["as blue's workers stop", workersOf("r1", "unsure"), 80],
      ["after the move", /"moved"/],
      ["as green's workers start", workersOf("r2", "unsure"), 150],
    ],
    "deployed",
    "v2",
  );
  await drill(
    ["deploy", "v3"],
    [
      ["after blue's workers have stopped", workersOf("r2", "stopped")],
      ["after green's workers have started", workersOf("r3", "running")],
      ["on the way back", /"type":"failed"/],
      ["as green's workers stop", workersOf("r3", "unsure"), 80],
      ["as blue's workers start again", workersOf("r2", "unsure"), 150],
    ],
    "rolled-back",
    "v2",
  );
  await drill(
    ["rollback", "v1"],
    [
      ["after the move", /"moved"/],
      ["as the workers that are left stop", workersOf("r2", "unsure"), 80],
      ["as the standby's workers start", workersOf("r1", "unsure"), 150],
      ["as the release that is left shuts down", workersOf("r1", "running"), 200],
    ],
    "restored",
    "v1",
  );

  // Another version follows a deploy whose migration is still running.
  await bed.database.holdMigrations();
  const migrations = async () => (await bed.database.runs("migration")).map(({ build }) => build);
  const killed = project.start(["deploy", "v4"]);
  await until("its migration runs", async () => (await migrations()).includes("v4"));
  killed.kill();
  await killed.finished;
  const next = drill(["deploy", "v5"], [], "deployed", "v5");
  await until("the next migration runs", async () => (await migrations()).includes("v5"), 240_000);
  await bed.database.holdMigrations(false);
  await next;

  expect(await migrations()).toEqual(["v1", "v2", "v3", "v4", "v5"]);
}, 1_800_000);

test("a machine that is rebooted after its migration needs the registry no more", async () => {
  const { project } = await openShop(bed, { migrate: ["app", "migrate", "--seconds", "3"] });
  await bed.registry.push(`${IMAGE}:v1`);
  const killed = project.start(["deploy", "v1"]);
  await until("its migration runs", async () => (await bed.database.runs("migration")).length > 0, 120_000);
  killed.kill();
  await killed.finished;
  const [guest] = bed.guests();
  await guest.exec("docker wait cutover-migration && for pull in /etc/cutover/pulled-*; do flock $pull true; done");
  await guest.reboot();

  await bed.registry.withoutProxy("manifest", () => project.expectOutcome("deployed", ["deploy", "v1"]));

  expect(await bed.database.runs("migration")).toHaveLength(1);
});
