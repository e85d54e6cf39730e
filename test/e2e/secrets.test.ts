// Secrets are planted, sent down every path that a value can take, and searched for everywhere.
import { execFile } from "node:child_process";
import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { promisify } from "node:util";
import { get } from "../support/load.js";
import { listen } from "../support/loopback.js";
import { CHECKS, code, createProject, filesUnder, type Project } from "../support/project.js";

const FROM_ENVIRONMENT = "planted-in-the-environment-5f2c";
const LITERAL = "planted-in-the-config-9d41";
const SPELLINGS = [FROM_ENVIRONMENT, LITERAL].flatMap((value) => [value, btoa(value).slice(0, 24)]);

/** Neither is marked until a function of the config calls this. */
const PREAMBLE = `const both = () => \`\${secret(process.env.TOKEN)} \${secret("${LITERAL}")}\`;`;
const MASKED = "[secret] [secret]";

const LEAKY_APP = `
  if (process.env.CUTOVER_VERSION === "crashing") throw new Error("the app cannot log in with " + process.env.KEYS);
  console.log("the app has " + process.env.KEYS);
  await import("./app.mjs");
`;

const LEAKY_STACK = {
  name: "vault",
  scope: "shared",
  program: code(`async ({ version }) => {
    const pulumi = await import("@pulumi/pulumi");
    console.log("the program has " + both());
    await pulumi.log.warn("the program warns of " + both());
    new pulumi.ComponentResource("test:index:Vault", "vault", { keys: both() });
    if (process.env.PROGRAM_FAILS) throw new Error("the program cannot log in with " + both());
    return { keys: both(), nested: { url: "db://" + both() } };
  }`),
};

function read(file: string): string {
  try {
    return readFileSync(file, "latin1");
  } catch {
    return "";
  }
}

/** Runs the CLI, and searches all the while and afterwards. Returns the places that held a secret. */
async function runAndSearch(project: Project, args: string[], options = {}) {
  const found = new Set<string>();
  const search = (place: string, text: string) => SPELLINGS.some((one) => text.includes(one)) && found.add(place);
  const searchFiles = (...folders: string[]) =>
    folders.flatMap(filesUnder).forEach((file) => search(file, file + read(file)));

  const run = project.start(["--verbose", ...args], options);
  while (run.isRunning()) {
    const { stdout: commandLines } = await promisify(execFile)("ps", ["-Aww", "-o", "command="]);
    for (const line of commandLines.split("\n")) search(line, line);
    searchFiles(project.env.TMPDIR!, project.env.HOME!);
    await sleep(200);
  }
  const finished = await run.finished;
  search(`stdout: ${finished.stdout}`, finished.stdout);
  search(`stderr: ${finished.stderr}`, finished.stderr);
  searchFiles(project.path(".cutover"), ...["tmp", "home", "local"].map((name) => join(project.root, name)));
  searchFiles(project.path("github"));
  expect([...found]).toEqual([]);
  return finished;
}

test("a secret reaches the app, and no output, file or command line", async () => {
  const project = await createProject({
    preamble: PREAMBLE,
    env: { TOKEN: FROM_ENVIRONMENT },
    files: { "leaky.mjs": LEAKY_APP, "github/output": "", "github/summary": "" },
    local: {
      command: ["node", "leaky.mjs"],
      env: code("({ outputs }) => ({ KEYS: both(), FROM_STACK: outputs.vault?.keys })"),
    },
    environment: {
      checks: [...CHECKS, { path: "/env", headers: { authorization: code("secret(process.env.TOKEN)") } }],
      stacks: [LEAKY_STACK],
      hooks: {
        afterCreate: ["sh", "-c", 'echo "the command has $TOKEN and $CUTOVER_OUTPUTS" >&2'],
        migrate: code('async () => console.log("the function has " + both())'),
      },
    },
  });
  Object.assign(project.env, {
    GITHUB_ACTIONS: "true",
    GITHUB_OUTPUT: project.path("github/output"),
    GITHUB_STEP_SUMMARY: project.path("github/summary"),
  });

  const deployed = await runAndSearch(project, ["deploy", "v1"]);
  expect(deployed.result).toMatchObject({ outcome: "deployed" });
  for (const speaker of ["program has", "program warns of", "function has"]) {
    expect(deployed.stderr).toContain(`the ${speaker} ${MASKED}`);
  }
  expect(deployed.stderr).toContain(`the command has [secret] and {"vault":{"keys":"${MASKED}"`);
  const both = `${FROM_ENVIRONMENT} ${LITERAL}`;
  expect(JSON.parse((await get(`${project.url}/env`)).body).env).toMatchObject({ KEYS: both, FROM_STACK: both });

  const crashed = await runAndSearch(project, ["deploy", "crashing"]);
  expect(crashed.result).toMatchObject({ outcome: "rejected" });
  expect(crashed.stdout).toContain(`the app cannot log in with ${MASKED}`);

  // A hook's output takes the place of the app's log.
  project.configure({ environment: { hooks: { onFailure: ["sh", "-c", 'echo "diagnosed with $TOKEN"'] } } });
  const diagnosed = await runAndSearch(project, ["deploy", "crashing"]);
  expect(diagnosed.result.error.diagnostics).toContain("diagnosed with [secret]");

  const failed = await runAndSearch(project, ["deploy", "v2"], { json: false, env: { PROGRAM_FAILS: "yes" } });
  expect(failed.stdout + failed.stderr).toContain(`the program cannot log in with ${MASKED}`);
  expect(project.read("github/summary")).toContain("the program cannot log in with");

  // These never call the function that marks the literal.
  for (const args of [["status"], ["history"], ["canary"], ["pulumi", "vault", "--", "stack", "output"]]) {
    expect((await runAndSearch(project, args, { json: false })).stdout).not.toBe("");
  }
}, 600_000);

test("a password that an app takes out of a URL reaches no webhook, summary or store, marked or not", async () => {
  const bodies: string[] = [];
  const webhook = await listen(
    createServer((request, response) => void text(request).then((body) => (bodies.push(body), response.end()))),
  );
  const project = await createProject({
    env: { DATABASE_URL: `postgres://app:${FROM_ENVIRONMENT}@db.internal/shop` },
    files: {
      "parses.mjs": `const passwords = [process.env.MARKED, process.env.UNMARKED].map((url) => new URL(url).password);
        console.error("app cannot log in to db.internal with " + passwords.join(" "));
        process.exit(1);`,
      "github/summary": "",
    },
    local: {
      command: ["node", "parses.mjs"],
      env: code(`() => ({
        MARKED: secret(process.env.DATABASE_URL),
        UNMARKED: "redis://:" + [..."${[...LITERAL].reverse().join("")}"].reverse().join("") + "@cache",
      })`),
    },
    environment: { notify: [{ webhook: webhook.url }] },
  });
  Object.assign(project.env, { GITHUB_ACTIONS: "true", GITHUB_STEP_SUMMARY: project.path("github/summary") });

  const { stdout, stderr } = await project.start(["--verbose", "deploy", "v1"]).finished;
  const stored = filesUnder(project.path(".cutover")).map(read).join();
  const places = [stdout + stderr, bodies.join(), project.read("github/summary"), stored];
  for (const place of places) {
    expect(place).toContain(`app cannot log in to db.internal with ${MASKED}`);
    expect(SPELLINGS.filter((spelling) => place.includes(spelling))).toEqual([]);
  }
});
