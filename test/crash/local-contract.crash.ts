import { createProject } from "../support/project.js";
import { platformContract } from "../platforms/contract.js";

describe("the platform contract on local", () => {
  platformContract(async () => {
    const project = await createProject();
    return { project, inventory: () => [...project.machines(), project.forwarder()].filter(Boolean) };
  });
});
