// What every page of the manual must do: be listed, open with an example, and show only configs and commands that work.
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { runInThisContext } from "node:vm";
import { createProgram } from "../../src/cli/program.js";
import { listEnvironments, loadConfig } from "../../src/config/load.js";
import { createProject } from "../support/project.js";
import { FENCED, filesIn, read } from "./pages.js";

const PAGES = filesIn("docs", ".md");

const blocksIn = (language: string) =>
  ["README.md", ...PAGES].flatMap((page) =>
    Array.from(read(page).matchAll(FENCED))
      .filter((block) => block[2] === language)
      .map(([, , , text]) => ({ page, text })),
  );

test("the README's table links to every page", () => {
  const table = read("README.md").split("## The manual")[1];
  expect(PAGES.filter((page) => !table.includes(`](${page})`))).toEqual([]);
});

test("every page opens with an example", () => {
  // The tutorial is one long example, and the architecture is not about using cutover.
  const pages = PAGES.filter((page) => !["docs/tutorial.md", "docs/architecture.md"].includes(page));
  expect(pages.filter((page) => !read(page).split(/^## /m)[0].includes("```"))).toEqual([]);
});

describe("a whole config", () => {
  // A config reads the real environment, and not the test's copy.
  const realEnv = runInThisContext("process.env");
  const secrets = { API_TOKEN: "k3Rt9xQ1", DATABASE_URL: "postgres://shop:k3Rt9xQ1@db.example.com/shop" };
  beforeAll(() => void Object.assign(realEnv, secrets));
  afterAll(() => Object.keys(secrets).forEach((name) => delete realEnv[name]));
  // In CI, a config without `state` is refused.
  beforeAll(() => void delete process.env.CI);

  test.each(blocksIn("ts").filter(({ text }) => text.includes("defineConfig(")))("in $page loads", async ({ text }) => {
    const { directory: cwd } = await createProject({ config: null });
    writeFileSync(join(cwd, "orchestrator.config.ts"), text);
    for (const environment of await listEnvironments({ cwd }))
      expect(await loadConfig({ cwd, environment })).toMatchObject({ app: "shop", unsetSecrets: [] });
  });
});

test("every cutover command in a shell example has real flags and the right arguments", () => {
  const lines = blocksIn("sh").flatMap(({ text }) => text.match(/(?<=^(?:npx |exec )?cutover )[^#|>\n]+/gm) ?? []);
  expect(lines.length).toBeGreaterThan(50);

  const refused = lines.filter((line) => {
    const program = createProgram();
    for (const command of [program, ...program.commands])
      command.exitOverride().configureOutput({ writeOut: () => {}, writeErr: () => {} });
    try {
      program.parse(line.match(/"[^"]*"|'[^']*'|\S+/g), { from: "user" });
      return false;
    } catch (error) {
      return error.exitCode !== 0;
    }
  });
  expect(refused).toEqual([]);
});
