import { loadConfig } from "../../src/config/load.js";
import { createProject } from "../support/project.js";

async function load(defaults: string, environments: string, environment = "a") {
  const config = `import { local, secret } from "cutover";
    const platform = local({ port: 1, command: ["x"] });
    const checks = [{ version: "body" }];
    export default { app: "shop", defaults: ${defaults}, environments: ${environments} };`;
  return loadConfig({ cwd: (await createProject({ config })).directory, environment });
}

test("an environment takes each default that it does not give itself, whole", async () => {
  const defaults = '{ platform, checks, passes: 9, watch: "7s", hooks: { migrate: ["m"] } }';
  const environments = '{ a: {}, b: { passes: 1, watch: undefined, hooks: { onFailure: ["f"] } } }';
  const [a, b] = [await load(defaults, environments), await load(defaults, environments, "b")];

  expect([a.platform.kind, a.passes, a.watchMs, Object.keys(a.hooks)]).toEqual(["local", 9, 7000, ["migrate"]]);
  expect([b.platform.kind, b.passes, b.watchMs, Object.keys(b.hooks)]).toEqual(["local", 1, 7000, ["onFailure"]]);
});

test("a shared command check is told which environment it checks", async () => {
  const { checks } = await load('{ platform, checks: [...checks, { command: ["c"] }] }', "{ a: {}, b: {} }", "b");

  expect(checks[1]).toMatchObject({ variables: { CUTOVER_APP: "shop", CUTOVER_ENV: "b" } });
});

test.each([
  ["{ platform, checks, watch: 5 }", /^defaults\.watch needs a unit\. Did you mean "5s"\? It is used by a, a\.b\.$/],
  ["{ platform, checks, wacth: 5 }", /^defaults\.wacth is not a known key\. Did you mean "watch"\?$/],
  ["{ platform }", /^environments\.a\.checks is required/],
  ["[]", /defaults must be an object/],
])("the defaults %s are refused, by the key that the user wrote", async (defaults, message) => {
  await expect(load(defaults, '{ a: {}, "a.b": {} }')).rejects.toMatchObject({
    outcome: "invalid",
    message: expect.stringMatching(message),
  });
});

test("an unset secret in a default stops only what needs it, and only where it is taken", async () => {
  const defaults = '{ platform, checks, hooks: { migrate: ["m", secret(process.env.UNSET)] } }';
  const environments = "{ a: {}, b: { hooks: {} } }";

  expect((await load(defaults, environments)).unsetSecrets).toEqual([
    { where: expect.stringMatching(/^defaults\.hooks\.migrate\[1\] at /), neededFor: "hooks" },
  ]);
  expect((await load(defaults, environments, "b")).unsetSecrets).toMatchObject([{ neededFor: "nothing" }]);
});
