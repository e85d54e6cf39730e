// Started by run.js. It uses the config that `cutover init` writes, so it also tries that boot script on a real machine.
import { BOOT_FILE, BOOT_SOURCE, cloudConfig } from "../../src/cli/init/configs.js";
import { platformContract } from "../platforms/contract.js";
import { createProject } from "../support/project.js";

const { LIVE_PLATFORM, LIVE_REGION, LIVE_APP, LIVE_PORT = "80", HOME } = process.env;
if (!LIVE_APP) throw new Error("Run this with `npm run test:live`.");

describe(`the platform contract on a real ${LIVE_PLATFORM} account`, () => {
  platformContract(async () => {
    const config = cloudConfig(LIVE_PLATFORM as "digitalocean" | "ec2", { app: LIVE_APP, environment: "test" }, true)
      .replace(/region: "[^"]+"/, `region: ${JSON.stringify(LIVE_REGION)}`)
      .replace("checks:", `endpoint: { port: ${Number(LIVE_PORT)} }, checks:`);
    const files = { [BOOT_FILE]: BOOT_SOURCE.replace("http.server 80", `http.server ${Number(LIVE_PORT)}`) };
    // The real home folder has the profiles and Pulumi's plugins. The state stays in the temporary project.
    const project = await createProject({
      config,
      files,
      env: { HOME, DEPLOY_STATE: undefined, CUTOVER_ENV: undefined },
    });
    return { project, patienceMs: 15 * 60_000, pauseMs: 3000 };
  });
});
