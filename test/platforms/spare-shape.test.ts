// A spare is taken only if the run would ask the cloud for the very same machines. So on the real platforms, nothing in
// that request may depend on the process, the version or the service.
import { execFile } from "node:child_process";
import { promisify } from "node:util";
import { CHECKS, code, source } from "../support/config-text.js";
import { createProject } from "../support/project.js";
import { buildScript } from "../support/scratch.js";

const userData = code("({ release }) => `#!/bin/sh\\necho ${release}`");
const droplet = { region: "nyc3", size: code("process.env.SIZE"), image: "debian-12-x64", userData };
const instance = { region: "eu-west-1", instanceType: code("process.env.SIZE"), ami: "ami-0a1b", userData };
const fleet = { count: 3, balancer: {} };

const PLATFORMS = {
  droplet: `digitalocean(${source(droplet)})`,
  droplets: `digitalocean(${source({ ...droplet, ...fleet })})`,
  instance: `ec2(${source(instance)})`,
  instances: `ec2(${source({ ...instance, ...fleet })})`,
  versioned: `digitalocean(${source({ ...droplet, userData: code("({ version }) => `#!/bin/sh\\necho ${version}`") })})`,
};

test("each run fits the spare of another process on both clouds, unless the machine's settings differ", async () => {
  const service = {
    image: code("({ version }) => `shop:${version}`"),
    port: 3000,
    env: { MODE: code("process.env.MODE") },
  };
  const environments = Object.fromEntries(
    Object.entries(PLATFORMS).map(([name, platform]) => [name, { platform: code(platform), service, checks: CHECKS }]),
  );
  const config = `import { digitalocean, ec2 } from "cutover";\nexport default ${source({ app: "shop", environments })};`;
  const project = await createProject({ config });
  const script = buildScript("test/platforms/spare-shape.script.ts");
  const run = async (task: string, variables: object) => {
    const options = { cwd: project.directory, env: { ...project.env, SIZE: "small", ...variables } };
    const { stdout } = await promisify(execFile)(process.execPath, [script, task, ...Object.keys(PLATFORMS)], options);
    return JSON.parse(stdout);
  };

  const { versioned, ...spares } = await run("prepare", { MODE: "old" });
  const [same, resized] = await Promise.all([
    run("take", { MODE: "new" }),
    run("take", { MODE: "old", SIZE: "large" }),
  ]);

  for (const [name, shape] of Object.entries(spares)) {
    const other = expect.not.stringContaining(shape);
    expect([name, shape]).toEqual([name, expect.stringMatching(/^\w{32,}$/)]);
    expect([name, same[name]]).toEqual([name, { deploy: shape, restart: shape, rebuild: shape }]);
    expect([name, resized[name]]).toEqual([name, { deploy: other, restart: other, rebuild: shape }]);
  }
  expect(versioned).toEqual({
    code: "no-spare",
    message: expect.stringContaining("environments.versioned.platform.userData reads the version"),
  });
});
