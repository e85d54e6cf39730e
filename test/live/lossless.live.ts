// Started by run.js. It times a real cloud's move, and counts what clients lose with the hold off and on.
import { serviceConfig } from "../../src/cli/init/configs.js";
import { createProject } from "../support/project.js";
import { startVisitors } from "../support/visitors.js";

const { LIVE_PLATFORM, LIVE_REGION, LIVE_APP, HOME } = process.env;
if (!LIVE_APP) throw new Error("Run this with `npm run test:live`.");

/** It answers any path on port 80, after the time that `wait` names. */
const IMAGE = "traefik/whoami:v1.10";

test(`a deploy and a rollback on a real ${LIVE_PLATFORM} account lose no request`, async () => {
  const configWith = (maxHold: string) =>
    serviceConfig(
      LIVE_PLATFORM as "digitalocean" | "ec2",
      { app: `${LIVE_APP}-hold`, environment: "test" },
      { image: IMAGE, domains: [] },
    )
      .replace(/region: "[^"]+"/, `region: ${JSON.stringify(LIVE_REGION)}`)
      .replace(/image: \(.*/, `image: "${IMAGE}",`)
      .replace("port: 3000", "port: 80")
      .replace("checks:", `maxHold: "${maxHold}", keepBlue: "1h", watch: "10s", checks:`);
  const project = await createProject({
    config: configWith("0s"),
    env: { HOME, DEPLOY_STATE: undefined, CUTOVER_ENV: undefined },
  });
  const lost = [];
  try {
    const { url } = await project.expectOutcome("deployed", ["deploy", "v0"]);
    for (const [version, maxHold] of [
      ["v1", "0s"],
      ["v2", "30s"],
    ]) {
      project.write("orchestrator.config.ts", configWith(maxHold));
      await project.expectOutcome("staged", ["deploy", version, "--no-promote"]);
      for (const [command, outcome] of [
        ["promote", "deployed"],
        ["rollback", "restored"],
      ]) {
        const stop = await startVisitors({ url, slowPath: "/?wait=300ms" });
        const { result } = await project.run([command]);
        const { failures, requests, slowestMs } = await stop();
        console.log(
          `${command} with maxHold ${maxHold}: ${failures.length} of ${requests} requests failed, the slowest took ${Math.round(slowestMs)} ms, and connections were held for ${result.heldMs ?? 0} ms.`,
        );
        expect(result).toMatchObject({ outcome });
        if (maxHold !== "0s") lost.push(...failures);
      }
    }
  } finally {
    await project.expectOutcome("destroyed", ["destroy", "--yes"]);
  }
  expect(lost).toEqual([]);
});
