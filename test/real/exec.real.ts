// A person's commands on a release, and images and machines that come with habits of their own.
import { executablePath } from "../../src/system/paths.js";
import type { startDigitalOcean } from "../support/digitalocean/start.js";
import { code } from "../support/project.js";
import { until } from "../support/until.js";
import { useBed } from "./bed/use-bed.js";
import { expectSecretsHidden } from "./secrets.js";
import { buildAt, workersAreOn } from "./shop.js";

const bed = useBed("digitalocean");

const WITH_UFW =
  "#!/bin/sh\napt-get update && apt-get install -y --no-install-recommends ufw && ufw allow 22/tcp && ufw --force enable\n";

test("a private image with an ENTRYPOINT runs behind ufw, `exec` tells the truth, and a rebuild needs no secret and lets today's runners in", async () => {
  const { database, registry } = bed;
  const image = `${registry.private}/shop`;
  const service = {
    port: 8080,
    env: code("() => ({ REDIS_URL: secret(process.env.REDIS_URL) })"),
    registry: code(
      `() => ({ username: "${registry.login.username}", password: secret(process.env.REGISTRY_PASSWORD) })`,
    ),
    workers: { jobs: ["app", "worker"] },
  };
  const parts = (version: string, from: string[]) => ({
    options: { userData: version === "v1" ? WITH_UFW : undefined },
    environment: {
      service: { ...service, image: `${image}:${version}`, entrypoint: version === "v1" ? [] : ["env"] },
      ssh: { from },
    },
  });
  for (const version of ["v1", "v2"]) await registry.push(`${image}:${version}`, { entrypoint: ["false"] });
  const project = await bed.project(parts("v1", [bed.runnerNetwork, "192.0.2.0/24"]));
  Object.assign(project.env, { REDIS_URL: database.url, REGISTRY_PASSWORD: registry.login.password });
  await workersAreOn(bed, (await project.expectOutcome("deployed", ["deploy", "v1"])).live);
  expect(await bed.live().exec("ufw status")).toMatch(/active.*80\/tcp +ALLOW/s);
  // Its sshd starts by a socket, and has come through the change of its host key.
  expect(await bed.live().exec("journalctl -u ssh")).not.toMatch(/fatal|Failed with result/);
  const inShell = (line: string) =>
    project.spawn([
      "sh",
      "-c",
      `cutover() { "$0" "$CLI" "$@"; }; CLI=$1; ${line}`,
      process.execPath,
      executablePath("cutover"),
    ]).finished;

  const bytes = ["printf", "\\377\\000\\r"];
  expect((await project.expectOutcome("error", ["exec", "--", ...bytes])).error.code).toBe("binary-output");
  expect(await inShell(`cutover exec --raw -- printf '${bytes[1]}' | od -An -tx1`)).toMatchObject({
    stdout: " ff 00 0d\n",
    stderr: "",
  });
  expect(await project.expectOutcome("error", ["exec", "--", "sh", "-c", "exit 255"])).toMatchObject({ exitCode: 255 });
  expect((await inShell("cutover exec -- yes | head -n 1")).stdout).toBe("y\n");
  await until("its container is gone", async () => !(await bed.live().exec("docker ps")).includes("cutover-exec"));

  const waiting = project.start(["exec", "--", "sh", "-c", "echo begun >&2; sleep 600"]);
  await waiting.waitFor(/begun/);
  await bed.live().exec("pkill -KILL -u cutover -x sshd-session");
  expect((await waiting.finished).result.error).toMatchObject({
    code: "ssh-unreachable",
    hint: expect.stringContaining("may still be running"),
  });

  // A command that still runs would keep this machine, and so its firewall.
  await bed.live().exec("docker rm -f $(docker ps -q -f name=cutover-exec)");

  project.configure({ config: bed.config(parts("v2", [bed.runnerNetwork])) });
  await project.expectOutcome("deployed", ["deploy", "v2"]);
  await project.expectOutcome("restored", ["rollback"], {
    env: { REDIS_URL: undefined, REGISTRY_PASSWORD: undefined },
  });
  expect(await buildAt(bed)).toBe("v1");
  await expectSecretsHidden(project, bed.live(), [database.password, registry.login.password]);
  expect(await bed.live().exec("cat ~cutover/.ssh/authorized_keys")).toContain(`from="${bed.runnerNetwork}" `);
  const firewalls = JSON.stringify((bed.cloud as Awaited<ReturnType<typeof startDigitalOcean>>).firewalls());
  expect([firewalls.includes(bed.runnerNetwork), firewalls.includes("192.0.2.0")]).toEqual([true, false]);
});
