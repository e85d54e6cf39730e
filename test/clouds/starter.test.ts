import { describeEachCloud, useCloud } from "../support/clouds/each-cloud.js";
import { get } from "../support/load.js";
import { createProject } from "../support/project.js";

describeEachCloud("the config that init writes", (start, kind) => {
  const cloud = useCloud(start);

  test("deploys, given only the stand-in's port and shorter waits", async () => {
    const project = await createProject({ config: null, env: cloud.env });
    await project.expectOutcome("ok", ["init", "--platform", kind]);
    const additions = `endpoint: { port: ${cloud.port} }, passes: 1, interval: "50ms", watch: "0s", checks:`;
    project.write("orchestrator.config.ts", project.read("orchestrator.config.ts").replace("checks:", additions));

    const { url } = await project.expectOutcome("deployed", ["deploy", "1.4.2"]);

    expect((await get(url)).version).toBe("1.4.2");
  });
});
