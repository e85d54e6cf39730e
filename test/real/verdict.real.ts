// A release that cannot start says why, and soon.
import { CHECKS, code } from "../support/project.js";
import { useBed } from "./bed/use-bed.js";
import { FAILING_AGENT } from "./first-boot.js";
import { buildAt, IMAGE, openShop, workersAreOn } from "./shop.js";

const bed = useBed("digitalocean");

/** Only a verdict can end these deploys within a test's time. */
const PATIENT = { healthyDeadline: "30m" };

/** With the real Docker, it is a matter of luck whether a disk fills before a migration would have begun. */
const FILLS_UP_LATE = `#!/bin/sh
case "$*" in "pull "*caddy@*) ;; *) exec /usr/bin/docker "$@" ;; esac
printf 'a1: Pulling fs layer\\na1: Download complete\\n'
sleep 4
echo "failed to register layer: write /usr/bin/caddy: no space left on device"
exit 1
`;

test("each way in which an image cannot start is named, and production is untouched", async () => {
  const shop = await openShop(bed, {}, { environment: PATIENT });
  // These must not pass for the fields of Docker's replies that have the same names.
  const labels = { Id: "4711", Names: '["/other"]', Status: "Exited (0)" };
  const { live } = await shop.deploy("v1", "deployed", { labels });
  const failures = {};
  const note = (name: string, { error }) => (failures[name] = `${error.code}: ${error.message}\n${error.diagnostics}`);
  const fail = async (name: string, image = {}, outcome = "rejected") =>
    note(name, await shop.deploy(name, outcome, image));

  note("missing", await shop.project.expectOutcome("rejected", ["deploy", "1.401.0"]));
  await fail("arm", { architecture: "arm64" });
  await fail("migration", { fault: "bad-migration", labels });
  // Another port may always follow, so only the deadline ends this one.
  shop.change({}, { healthyDeadline: "15s" });
  await fail("port", { fault: "other-port", exposes: [9090] });
  shop.change({});
  bed.nextDisk.freeMiB = 20;
  await fail("full", {}, "error");
  bed.nextDisk.freeMiB = 2048;
  await fail("entrypoint", { entrypoint: ["/no/such"] });
  await bed.registry.push(`${bed.registry.private}/shop:v2`);
  shop.change({
    image: `${bed.registry.private}/shop:v2`,
    registry: { username: "deploy", password: "not-the-password" },
  });
  await fail("login");

  expect(failures).toEqual({
    missing: expect.stringMatching(/^image-not-found: .*shop:1.401.0 does not exist/),
    arm: expect.stringMatching(/^wrong-architecture: .*built for arm64/),
    migration: expect.stringMatching(/^migration-failed: .*exited with code 4.*"price" already exists/s),
    port: expect.stringMatching(/^wrong-port: .*listens on port 9090, but service.port is 8080/),
    full: expect.stringMatching(/^disk-full: /),
    entrypoint: expect.stringMatching(/^machine-refused: .*starting the migration.*exec: "\/no\/such"/s),
    login: expect.stringMatching(/^login-refused: .*refused the login/),
  });
  expect([await buildAt(bed), bed.guests().length]).toEqual(["v1", 1]);
  expect(await bed.database.runs("worker")).toMatchObject([{ release: live.id }]);
  expect(bed.cloud.calls("move")).toHaveLength(1);

  shop.change({});
  const { error } = await shop.deploy("worker", "rolled-back", { fault: "bad-worker" });
  expect(error.message).toMatch(/the worker jobs exited/);
  shop.change({ migrate: undefined, workers: { jobs: ["app", "worker"], mail: ["/no/such"] } });
  expect((await shop.deploy("mail", "rolled-back")).error.diagnostics).toMatch(/^worker-mail: .*"\/no\/such"/);
  await workersAreOn(bed, live);

  // A fault of the proxy's registry or of the disk is found before the migration has run.
  shop.change({});
  const migrations = await bed.database.runs("migration");
  const refused = await bed.registry.withoutProxy("layer", () => shop.deploy("proxy", "error"));
  expect(refused.error.message).toMatch(/caddy:2/);
  Object.assign(bed.nextDisk, { freeMiB: 300, files: { "/usr/local/bin/docker": FILLS_UP_LATE } });
  expect((await shop.deploy("tight", "error")).error.code).toBe("disk-full");
  expect([migrations.length > 0, await bed.database.runs("migration")]).toEqual([true, migrations]);
});

test("with `ssh`, a boot script of the user's own gets a verdict, and its logs", async () => {
  const scripts = {
    script: "echo no such package; exit 100",
    unit: `printf '[Service]\\nExecStart=/bin/sh -c "echo no config; exit 3"\\nRestart=always\\n' >/etc/systemd/system/app.service; systemctl start app`,
    v1: `echo all is well; docker run -d --name mine -p 80:8080 ${IMAGE}:v1`,
  };
  await bed.registry.push(`${IMAGE}:v1`);
  const userData = code(`({ version }) => "#!/bin/sh\\n" + ${JSON.stringify(scripts)}[version]`);
  // None of this is held against a release.
  bed.nextDisk.vendorScript = `#!/bin/sh\n${FAILING_AGENT}\nexit 1\n`;
  // Debian has a group of this name.
  const ssh = { from: [bed.runnerNetwork], user: "operator" };
  const project = await bed.project({ options: { userData }, environment: { ...PATIENT, checks: CHECKS, ssh } });

  const script = await project.expectOutcome("rejected", ["deploy", "script"]);
  const unit = await project.expectOutcome("rejected", ["deploy", "unit"]);
  await project.expectOutcome("deployed", ["deploy", "v1"]);
  const { stdout } = await project.expectOutcome("ok", ["logs"]);

  expect(script.error).toMatchObject({ code: "boot-failed", diagnostics: expect.stringContaining("no such package") });
  expect(unit.error.message).toContain("app.service");
  expect(unit.error).toMatchObject({ code: "unit-failed", diagnostics: expect.stringContaining("no config") });
  expect(stdout).toMatch(/all is well.*==> mine <==/s);
  expect(await bed.live().exec("cat /run/cloud-init/result.json")).toMatch(/scripts.vendor/);

  // Whoever has read the user data cannot pass for the machine.
  await bed.live().exec(`python3 -c "
import email, json, sys
part = list(email.message_from_file(open('/var/lib/cloud/instance/user-data.txt')).walk())[-1]
print(json.loads(part.get_payload(decode=True).split(b'\\n')[1])['ssh_keys']['ed25519_private'])
" >/etc/ssh/ssh_host_ed25519_key && rm /etc/ssh/ssh_host_ed25519_key.pub && systemctl restart ssh`);
  expect((await project.expectOutcome("error", ["logs"])).error.message).toMatch(/another host key/);
});
