import { serve } from "../support/loopback.js";
import { code, createProject } from "../support/project.js";
import { until } from "../support/until.js";

const TOKEN = "open-sesame-1234";
const shell = (script) => ["sh", "-c", script];
const holdUntil = (file) => `for turn in $(seq 2000); do test -e ${file} && break; sleep 0.1; done`;

test("a hook's output is streamed and masked; after a kill it runs again with its key, unless it had finished", async () => {
  const hooks = {
    afterCreate: code(`({ log, release }) => log("provisioned " + release.machines[0].url + " with " + token)`),
    migrate: shell(`echo "$CUTOVER_KEY" >> keys; echo "migrating with $TOKEN"; ${holdUntil("migrated")}`),
    beforeSwitch: shell(`echo "about to switch to $CUTOVER_TO_VERSION"; ${holdUntil("may-switch")}`),
  };
  const preamble = "const token = secret(process.env.TOKEN);";
  const project = await createProject({ preamble, env: { TOKEN }, environment: { hooks } });
  const killAt = async (line) => {
    const running = project.start(["deploy", "v1"]);
    await running.waitFor(line);
    running.killGroup();
    return (await running.finished).stderr;
  };

  const first = await killAt("migrating with [secret]");
  expect(first).toMatch(/provisioned http:\S+ with \[secret\]/);
  expect(first).not.toContain(TOKEN);

  const second = killAt("about to switch to v1");
  await until("the migration runs again", () => project.read("keys").split("\n").length > 2);
  project.write("migrated", "");
  expect(await second).not.toContain("provisioned");

  project.write("may-switch", "");
  await project.expectOutcome("deployed", ["deploy", "v1"]);
  const [key, ...later] = project.read("keys").trim().split("\n");
  expect(later).toEqual([key]);
});

test("a hook that outlasts its limit rejects green, which is kept until prune, and webhooks are told", async () => {
  const chat = await serve((_request, response) => response.end("ok"));
  const broken = await serve((_request, response) => response.writeHead(404).end());
  const notify = [{ webhook: `${chat.url}/T0/${TOKEN}` }, { webhook: `${broken.url}/${TOKEN}`, on: ["deployed"] }];
  const project = await createProject({ environment: { notify } });

  const first = await project.run(["deploy", "v1"]);
  expect(first).toMatchObject({ code: 0, result: { warnings: [expect.stringMatching(/notify\[1\].*404/)] } });
  expect(first.stdout + first.stderr).not.toContain(TOKEN);

  const hooks = {
    migrate: { run: shell(holdUntil("never")), timeout: "500ms" },
    onFailure: code(`({ version, error }) => "logs of " + version + " after: " + error`),
  };
  project.configure({ environment: { hooks } });
  const { code: exit, result } = await project.run(["deploy", "v2", "--keep-failed"]);
  expect([exit, result.error.code, await project.serving()]).toEqual([3, "hook-failed", "v1"]);
  expect(result.error.diagnostics).toMatch(/logs of v2 after: The migrate hook failed.*500ms/);
  expect([project.machines().filter(({ pid }) => pid).length, project.strays()]).toEqual([2, []]);

  expect(chat.requests.map(({ body }) => JSON.parse(body))).toMatchObject([
    { text: expect.stringContaining("deploy v1 → deployed"), command: "deploy", live: { version: "v1" } },
    { text: expect.stringContaining("The migrate hook failed"), outcome: "rejected", version: "v2" },
  ]);
  expect(broken.requests).toHaveLength(1);

  expect((await project.expectOutcome("ok", ["prune"])).pruned).toMatchObject([{ version: "v2" }]);
  expect([project.machines().length, project.stacks().length]).toEqual([1, 2]);
});
