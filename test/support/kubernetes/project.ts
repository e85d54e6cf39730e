// A project on the custom platform: examples/kubernetes as it is, on a stand-in cluster and with short waits.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { packageRoot } from "../../../src/system/paths.js";
import { putOnPath, usePlugin } from "../plugins/shim.js";
import { createProject, type ProjectOptions } from "../project.js";
import { Cluster } from "./cluster.js";

/** Source text for the example's platform, with some of its options replaced or, as `undefined`, taken out. */
export function examplePlatform(changes = ""): string {
  return `custom({ ...example.environments.production.platform.options, readLag: "0s", lateMove: "1s", ${changes} })`;
}

/** The cluster stops when the project is cleaned up. The example is taken from the checkout at `root`. */
export async function createCustomProject(options: ProjectOptions = {}, root = packageRoot()) {
  const example = (name: string) => readFileSync(join(root, "examples/kubernetes", name), "utf8");
  const cluster = await new Cluster().start();
  const project = await createProject({
    platform: examplePlatform(),
    ...options,
    preamble: `import example from "./example.js";\n${options.preamble ?? ""}`,
    env: { TEST_CLUSTER_URL: cluster.url, ...options.env },
    files: {
      "example.ts": example("orchestrator.config.ts"),
      ...Object.fromEntries(["labels.ts", "programs.ts"].map((name) => [name, example(name)])),
      ...options.files,
    },
  });
  usePlugin(project, "kubernetes");
  const script = join(packageRoot(), "test/support/kubernetes/kubectl.js");
  putOnPath(project, "kubectl", `TEST_CLUSTER_URL=${cluster.url} exec "${process.execPath}" "${script}" "$@"`);
  // By its full path: inside Jest a child process gets the real PATH, where a real kubectl may lead to a real cluster.
  const around = example("lookups.ts").split('"kubectl"');
  if (around.length !== 2) throw new Error("The example must name kubectl exactly once.");
  project.write("lookups.ts", around.join(JSON.stringify(join(project.root, "bin/kubectl"))));
  const cleanUp = project.cleanUp.bind(project);
  project.cleanUp = () => cleanUp().finally(() => cluster.stop());
  return { project, cluster };
}
