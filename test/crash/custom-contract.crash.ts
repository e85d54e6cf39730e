import { createCustomProject } from "../support/kubernetes/project.js";
import { platformContract } from "../platforms/contract.js";

describe("the custom platform, as the Kubernetes example", () => {
  platformContract(async () => {
    const { project, cluster } = await createCustomProject();
    return { project, inventory: () => cluster.list() };
  });
});
