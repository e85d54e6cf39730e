import { describeDigitalOcean } from "../support/clouds/each-cloud.js";
import { serve } from "../support/loopback.js";
import { code } from "../support/project.js";
import { useSite } from "./site.js";

const KEY = "the-key-of-the-health-route";
const headers = { "x-key": code("secret(process.env.CHECK_KEY)") };
const checksAt = (path: string) => [{ path, headers, version: { json: "version" }, timeout: "20s" }];

const booting = (command: string) => ({
  userData: code(
    `({ version }) => \`#!/bin/sh\\nVERSION=\${version}\\nTOKEN=\${secret(process.env.APP_TOKEN)} ${command}\\n\``,
  ),
});

const OTHER_ENVIRONMENT = `other: {
  platform: local({ port: 1, command: ["true"], env: { TOKEN: secret(process.env.OTHER_TOKEN) } }),
  checks: [{ path: "/", version: "body" }],
},`;

// test/rollout/restoring.test.ts has each of the cases that run only in `test:crash`.
describeDigitalOcean("rollback", () => {
  const test = useSite(() => ({
    config: { options: booting("serve"), environment: { checks: checksAt("/up") } },
    rewrite: (text) => text.replace('"environments": {', `$& ${OTHER_ENVIRONMENT}`),
    env: { CUTOVER_ENV: "test", CHECK_KEY: KEY, APP_TOKEN: "the-first-token", OTHER_TOKEN: "the-other-token" },
  }));
  const movedOn = { environment: { keepBlue: "1h", checks: checksAt("/healthz") } };

  test("works, as do status and abort, without the secrets of a check, a webhook or another environment", async (site) => {
    const { project } = site;
    const [blue, webhook] = [site.holder(), await serve((_request, response) => response.end())];
    const notify = [{ webhook: code("secret(process.env.WEBHOOK)") }];
    site.configure({ environment: { keepBlue: "1h", notify } });
    project.env.WEBHOOK = webhook.url;
    await site.deploy();
    await project.expectOutcome("staged", ["deploy", site.nextVersion(), "--no-promote"]);
    const env = { CHECK_KEY: undefined, WEBHOOK: undefined, OTHER_TOKEN: undefined };

    for (const [command, outcome] of Object.entries({ status: "ok", abort: "aborted", rollback: "restored" })) {
      const { warnings } = await project.expectOutcome(outcome, [command], { env });
      expect({ command, warnings }).toEqual({
        command,
        warnings: expect.arrayContaining([expect.stringMatching(/secret/)]),
      });
    }

    await site.expectServing(blue);
    expect(site.ids()).toEqual([blue.id]);
  });

  test("judges a standby by its own checks, with their headers, and not by today's", async (site) => {
    const blue = site.holder();
    site.configure(movedOn);
    await site.deploy();
    blue.failsOn = ({ url, headers }) => url === "/healthz" || (url === "/up" && headers["x-key"] !== KEY);

    await site.project.expectOutcome("restored", ["rollback"]);

    await site.expectServing(blue);
    blue.failsOn = () => false;
  });

  test.matrix("does not restore a standby that fails its own check and passes today's", async (site) => {
    const sick = site.holder();
    site.configure(movedOn);
    await site.deploy();
    sick.failsOn = ({ url }) => url === "/up";
    site.cloud.resetFaults();

    await site.project.expectOutcome("restored", ["rollback"]);

    const rebuilt = site.holder();
    expect([rebuilt.id === sick.id, rebuilt.version, site.cloud.calls("move").length]).toEqual([
      false,
      sick.version,
      1,
    ]);
    await site.expectServing(rebuilt, "/up");
  });

  test.matrix(
    "rebuilds with today's secrets where only they differ, acts once with --from, and can keep what it leaves",
    async (site) => {
      const { project } = site;
      const [blue, token] = [site.holder(), project.env.APP_TOKEN];
      project.env.APP_TOKEN = "the-rotated-token";
      const green = await site.deploy();
      const { rollback } = await project.expectOutcome("ok", ["rollback", "--dry-run"]);
      expect(rollback).toMatchObject({ version: blue.version, inputs: "current" });
      await project.expectOutcome("unchanged", ["rollback", "--from", blue.version]);

      await project.expectOutcome("restored", ["rollback", "--from", green.version, "--keep-failed"]);

      expect(site.holder().userData).toBe(blue.userData.replace(token, "the-rotated-token"));
      expect(site.ids()).toContain(green.id);
      await project.expectOutcome("unchanged", ["rollback", "--from", green.version]);
      const { standby } = await project.expectOutcome("ok", ["prune"]);
      // An earlier test may have left a standby that has not expired.
      expect(site.ids()).toEqual([...(standby?.machines ?? []), site.holder()].map(({ id }) => id));
      expect(site.ids()).not.toContain(green.id);
    },
  );

  test.matrix("after a deploy that went back by itself changes nothing, and says how to go further", async (site) => {
    const { project } = site;
    const live = await site.deploy();
    const before = site.ids();
    await project.expectOutcome("rolled-back", ["deploy", site.nextVersion("fragile")]);

    const { warnings } = await project.expectOutcome("unchanged", ["rollback"]);

    expect(warnings).toContainEqual(expect.stringContaining("`cutover rollback "));
    await site.expectServing(live);
    expect(site.ids()).toEqual(before);
  });
});
