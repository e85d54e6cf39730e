import { describeEachCloud } from "../support/clouds/each-cloud.js";
import { createProject } from "../support/project.js";
import { platformContract } from "./contract.js";

describeEachCloud("the platform contract", (start) => {
  platformContract(async () => {
    const cloud = await start();
    const project = await createProject({ config: cloud.config(), env: cloud.env });
    return { project, inventory: cloud.inventory, stop: cloud.stop };
  });
});
