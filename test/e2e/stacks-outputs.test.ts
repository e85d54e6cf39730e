import { existsSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { code, type Project } from "../support/project.js";
import { projectWithThings, stack, things } from "./stacks-project.js";

/** Another team's stack, in a backend of its own, as plain Pulumi makes it. */
async function createTheirStack(project: Project): Promise<string> {
  const backend = pathToFileURL(project.path("infra")).href;
  project.write("infra/Pulumi.yaml", "name: infra\nruntime: nodejs\n");
  const pulumi = async (...args: string[]) => {
    const env = { PULUMI_BACKEND_URL: backend, PULUMI_CONFIG_PASSPHRASE: "their passphrase" };
    const { code, stderr } = await project.spawn(["pulumi", ...args], { cwd: "infra", env }).finished;
    if (code !== 0) throw new Error(stderr);
  };
  await pulumi("stack", "init", "prod");
  const token = { "4dabf18193072939515e22adb298388d": "1b47061264138c4ac30d75fd1eb44270", plaintext: '"their-token"' };
  const type = "pulumi:pulumi:Stack";
  const deployment = {
    secrets_providers: {
      type: "passphrase",
      state: { salt: /encryptionsalt: (.*)/.exec(project.read("infra/Pulumi.prod.yaml"))[1] },
    },
    resources: [{ urn: `urn:pulumi:prod::infra::${type}::infra-prod`, type, outputs: { vpc: "vpc-1", token } }],
  };
  project.write("stack.json", JSON.stringify({ version: 3, deployment }));
  await pulumi("stack", "import", "--file", project.path("stack.json"));
  return backend;
}

test("outputs reach later stacks, the machine and hooks, and the secret ones nothing else", async () => {
  const project = await projectWithThings({
    local: { env: code(`({ outputs }) => ({ DATABASE: outputs.db.url, TOKEN: outputs.network.token })`) },
  });
  const backend = await createTheirStack(project);
  const db = `({ outputs }) => ({ url: pulumi.interpolate\`db://\${pulumi.secret("hunter" + 2)}@\${new Thing("db", outputs.network.vpc).id}\` })`;
  const dns = `({ outputs, machines }) => { new Thing("dns", [outputs.db.url, machines[0].port]); }`;
  project.configure({
    environment: {
      stacks: [
        { name: "network", ref: "organization/infra/prod", backend, passphrase: "their passphrase" },
        stack("dns", "release", dns, { afterMachine: true }),
        stack("db", "shared", db),
      ],
      hooks: { migrate: ["sh", "-c", 'printf "%s\\n" "$CUTOVER_OUTPUTS" | tee outputs.json'] },
    },
  });

  const { plan } = await project.expectOutcome("ok", ["plan", "v1"]);
  expect(plan.stacks).toMatchObject([
    { name: "address", skipped: null },
    { name: "db", changes: [{ operation: "create", name: "db" }] },
    { name: "machine", skipped: expect.stringContaining("the stack db") },
    { name: "dns", skipped: expect.stringContaining("the stack db") },
  ]);
  expect([existsSync(project.path(".cutover")), things(project)]).toEqual([false, []]);

  const deploy = await project.run(["deploy", "v1", "--verbose"]);
  expect(deploy.result).toMatchObject({ outcome: "deployed", error: null });
  const url = "db://hunter2@db";
  expect(project.read("things/db")).toBe('"vpc-1"');
  expect(JSON.parse(project.read("things/dns"))).toEqual([url, project.machines()[0].port]);
  expect((await (await fetch(`${project.url}/env`)).json()).env).toMatchObject({ DATABASE: url, TOKEN: "their-token" });
  expect(JSON.parse(project.read("outputs.json"))).toMatchObject({ network: { token: "their-token" }, db: { url } });
  expect(deploy.stderr).toContain('"url":"[secret]"');

  // A later process has to learn from the state which outputs are secret.
  const again = await project.run(["deploy", "v1", "--verbose"]);
  expect(again.result).toMatchObject({ outcome: "unchanged", error: null });
  const files = [project.path(".cutover"), project.env.TMPDIR, project.env.HOME]
    .flatMap((folder) => readdirSync(folder, { recursive: true, withFileTypes: true }))
    .filter((entry) => entry.isFile())
    .map((entry) => readFileSync(join(entry.parentPath, entry.name), "utf8"));
  const everything = [...files, deploy.stdout, deploy.stderr, again.stdout, again.stderr];
  expect(everything.filter((text) => /hunter2|their-token/.test(text))).toEqual([]);
});
