import { code } from "../support/config-text.js";
import { get } from "../support/load.js";
import { createProject } from "../support/project.js";

const PROGRAM = `async () => void new (await import("@pulumi/pulumi")).ComponentResource("shop:index:Record", "www")`;

test("a broken .env stops a deploy, and a rollback only if it hides where the environment is", async () => {
  const project = await createProject({
    preamble: 'import { loadEnv } from "cutover"; loadEnv();',
    top: { state: code("process.env.SHOP_STATE") },
    local: { env: { GREETING: code('process.env.SHOP_GREETING ?? "a default"') } },
    // Pulumi's worker loads the config again for this.
    environment: { stacks: [{ name: "dns", scope: "release", program: code(PROGRAM) }] },
    files: { ".env": "SHOP_STATE=store\nSHOP_GREETING='k7w#q2'\n" },
  });
  const greeting = async () => JSON.parse((await get(`${project.url}/env`)).body).env.GREETING;
  await project.expectOutcome("deployed", ["deploy", "v1"]);
  await project.expectOutcome("deployed", ["deploy", "v2"]);
  expect(await greeting()).toBe("k7w#q2");

  project.write(".env", 'SHOP_STATE="store\nSHOP_GREETING=hello\n');
  const refused = await project.expectOutcome("invalid", ["rollback"]);
  expect(refused.error).toMatchObject({
    code: "invalid-env-file",
    message: expect.stringMatching(/line 1,.*\nstate /),
  });

  project.write(".env", "SHOP_STATE=store\nSHOP_GREETING=k7w#q2\na note\n");
  for (const args of [
    ["deploy", "v3"],
    ["rollback", "--current-config"],
  ])
    await project.expectOutcome("invalid", args);
  await project.expectOutcome("unchanged", ["abort"]);
  const { warnings } = await project.expectOutcome("restored", ["rollback"]);
  expect(warnings.slice(0, 2)).toEqual([2, 3].map((line) => expect.stringContaining(`.env, line ${line}, `)));
  expect([await project.serving(), await greeting()]).toEqual(["v1", "k7w#q2"]);
});
