// Every config and command in the second release's docs, on today's code. CHANGELOG.md has the exceptions.
import { spawnSync } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";
import { basename, join, relative } from "node:path";
import { runInThisContext } from "node:vm";
import { parse } from "../../src/cli/command-line.js";
import { httpCheckKeys } from "../../src/config/checks.js";
import { listEnvironments, loadConfig } from "../../src/config/load.js";
import { configSchema, endpointSchema, environmentKeys, PLATFORM_KEYS, pulumiKeys } from "../../src/config/schema.js";
import { serviceKeys, sshKeys } from "../../src/config/service.js";
import { ownStackKeys, referencedStackKeys } from "../../src/config/stacks.js";
import { stateKeys } from "../../src/config/state.js";
import { packageRoot } from "../../src/system/paths.js";
import { filesUnder } from "../support/project.js";
import { buildScript, scratchFolder } from "../support/scratch.js";
import { SECOND_RELEASE, unpackReleased, withReleases } from "./released.js";

const FENCED = /^( *)```(\w*).*\n([^]*?)^\1```/gm;

const SECRETS = ["API_TOKEN", "API_KEY", "DB_PASSWORD", "DATABASE_URL"];
const LOCAL = 'local({ port: 8080, command: ["node", "server.js"] })';
const DROPLET = 'region: "nyc3", size: "s-1vcpu-1gb", image: "ubuntu-24-04-x64"';

/** Some blocks export only a part of a config. By the name of that export, this is an environment that uses it. */
const ENVIRONMENT_WITH = {
  platform: "platform: part",
  checks: `platform: ${LOCAL}, checks: part`,
  env: 'platform: local({ port: 8080, command: ["node", "server.js"], env: part })',
  service: `platform: digitalocean({ ${DROPLET} }), service: part`,
  rollout: 'platform: local({ port: 8080, command: ["node", "server.js"], count: 2, balancer: true }), ...part',
  program: `platform: ${LOCAL}, stacks: [{ name: "db", scope: "shared", program: part }]`,
};

/** CHANGELOG.md gives the upgrade step for each. */
const CHANGED_DEFAULTS = ["whenInconclusive"];

/** What stands in for a placeholder, such as `<duration>`. Any other, and a shell variable, becomes "1". */
const SAMPLES = { duration: "10m", name: "local", system: "github", action: "status" };

const withSamples = (line: string) =>
  line.replace(/[<[]([a-z]+)(?:\.\.\.)?[>\]]/g, (_, placeholder) => SAMPLES[placeholder] ?? "1");

/** The arguments of a command line, up to the end of that command in its shell line. */
function wordsOf(line: string): string[] {
  const words = withSamples(line.replace(/ [|#].*/, "")).match(/"[^"]*"|\S+/g);
  return words.map((word) => word.replace(/^"(.*)"$/, "$1").replace(/^\$\w+$/, "1"));
}

function declareTests() {
  const folder = scratchFolder();
  unpackReleased(folder, SECOND_RELEASE, ["README.md", "docs", "examples", "orchestrator.config.ts"]);
  writeFileSync(join(folder, "package.json"), '{ "type": "module" }');
  const read = (file: string) => readFileSync(file, "utf8");
  const files = filesUnder(folder);
  const pages = files.filter((file) => file.endsWith(".md"));

  /** Each block of code, as a file beside its page. The one in JavaScript is a key of an environment. */
  const blocks = pages.flatMap((page) =>
    Array.from(read(page).matchAll(FENCED))
      .filter(([, , language]) => ["ts", "js"].includes(language))
      .map(([, , language, text], index) => {
        const file = `${page}.${index + 1}.ts`;
        writeFileSync(file, language === "ts" ? text : `export const checks = { ${text} }.checks;`);
        return { file, language };
      }),
  );

  function configOf(block: string): string[] {
    if (read(block).includes("export default")) return [block];
    const part = /^export const (\w+)/m.exec(read(block))?.[1];
    if (!part) return [];
    const config = block.replace(/ts$/, "config.ts");
    const environment = `{ checks: [{ path: "/version", version: "body" }], ${ENVIRONMENT_WITH[part]} }`;
    const lines = [
      'import { defineConfig, digitalocean, local } from "cutover";',
      `import { ${part} as part } from "./${basename(block, ".ts")}.js";`,
      `export default defineConfig({ app: "shop", environments: { production: ${environment} } });`,
    ];
    writeFileSync(config, lines.join("\n"));
    return [config];
  }

  const examples = files.filter((file) => basename(file) === "orchestrator.config.ts");
  const configs = [...blocks.flatMap(({ file }) => configOf(file)), ...examples];

  test("every TypeScript block and example config compiles, and so do a config and a program that use every option", () => {
    const whole = filesUnder(join(packageRoot(), "test/fixtures/released/project"));
    const typeScript = blocks.filter(({ language }) => language === "ts").map(({ file }) => file);
    const kubernetes = files.filter((file) => /examples\/kubernetes\/.*\.ts$/.test(file));

    const args = [
      buildScript("test/support/type-errors.script.ts"),
      ...new Set([...typeScript, ...examples, ...kubernetes, ...whole]),
    ];
    const { stdout, stderr, status } = spawnSync(process.execPath, args, { cwd: packageRoot(), encoding: "utf8" });

    expect([typeScript.length, stdout, stderr, status]).toEqual([12, "", "", 0]);
  });

  // Jest gives a test its own copy of `process`, while a config file reads the real one.
  const realVariables = runInThisContext("process").env;
  beforeAll(() => {
    delete process.env.CI;
    for (const name of SECRETS) realVariables[name] = `the value of ${name}`;
  });
  afterAll(() => SECRETS.forEach((name) => delete realVariables[name]));

  test.each(configs.map((file) => relative(folder, file)))("every environment loads: %s", async (name) => {
    const config = join(folder, name);

    for (const environment of await listEnvironments({ config }))
      expect(await loadConfig({ config, environment })).toMatchObject({ environment, unsetSecrets: [] });
  });

  test.each([
    ["Top level", [configSchema]],
    ["State", [stateKeys]],
    ["Pulumi", [pulumiKeys]],
    ["Environment", [environmentKeys]],
    ["Service", [serviceKeys]],
    ["SSH", [sshKeys]],
    ["Endpoint", [endpointSchema]],
    ["Checks", [httpCheckKeys]],
    ["Notifications", [environmentKeys.shape.notify.unwrap().element]],
    ["Stacks", [ownStackKeys]],
    ["Referenced stacks", [referencedStackKeys]],
    ["`local`", [PLATFORM_KEYS.local]],
    ["`digitalocean` and `ec2`", [PLATFORM_KEYS.digitalocean, PLATFORM_KEYS.ec2]],
    ["`custom`", [PLATFORM_KEYS.custom]],
  ])("every key under %s is still there, with its default", (heading, schemas) => {
    const section = read(join(folder, "docs/config.md"))
      .split(/^#+ /m)
      .find((text) => text.startsWith(`${heading}\n`));
    const rows = section.match(/^\| `.*/gm).map((row) => row.split("|").map((cell) => cell.trim()));

    for (const [, names, documented] of rows) {
      for (const key of names.match(/\w+/g)) {
        const field = schemas.find(({ shape }) => key in shape)?.shape[key];
        expect({ key, isKnown: Boolean(field) }).toEqual({ key, isKnown: true });
        const literal = /^`(.*)`$/.exec(documented)?.[1];
        if (literal && !CHANGED_DEFAULTS.includes(key))
          expect({ key, value: field.parse(undefined) }).toEqual({ key, value: field.parse(JSON.parse(literal)) });
      }
    }
  });

  function refusalsOf(lines: string[]) {
    const errorOf = (line: string) => parse(wordsOf(line)).answer?.error?.message;
    return lines.filter(errorOf).map((line) => `${line}: ${errorOf(line)}`);
  }

  test("every command line parses", () => {
    const inBlocks = pages.flatMap((page) =>
      Array.from(read(page).matchAll(FENCED)).flatMap(([, , language, text]) =>
        ["sh", "yaml"].includes(language) ? (text.match(/(?<=(?:^|[\s(])cutover )[a-z].*/gm) ?? []) : [],
      ),
    );
    // A sentence may name a command and leave out its arguments, as in `cutover plan` or `cutover pulumi … import`.
    const inSentences = pages
      .flatMap((page) => read(page).match(/(?<=`(?:npx )?cutover )[a-z]+ [^`]+(?=`)/g) ?? [])
      .filter((line) => !/…| --$/.test(line));
    const lines = [...new Set([...inBlocks, ...inSentences])];

    expect([lines.length > 20, refusalsOf(lines)]).toEqual([true, []]);
  });

  test("every command takes each of its flags, and the global ones", () => {
    const sections = read(join(folder, "docs/cli.md")).split(/^#{2,3} /m);
    /** From list items such as "- `-f, --follow`, `--machine <id>`: what they do". */
    const flagsUnder = (heading: string) =>
      (sections.find((text) => text.startsWith(heading)).match(/(?<=^- )(`-[^`]+`(, )?)+/gm) ?? [])
        .flatMap((item) => item.match(/(?<=`)-[^`]+/g))
        .flatMap((flag) => flag.match(/(?<![\w-])-[\w-]+/g).map((name) => [name, /<.*>/.exec(flag)].join(" ")));
    // `--version` is the one that cannot go with a command.
    const global = flagsUnder("Global flags").filter((flag) => !/^(-V|--version) /.test(flag));
    const commands = sections.flatMap((text) => /^`(.*)`\n/.exec(text)?.[1] ?? []);

    const lines = commands.flatMap((usage) => {
      const own = flagsUnder(usage.startsWith("plan") ? "`deploy " : `\`${usage}\``);
      return ["", ...own, ...global].map((flag) => usage.replace(/^\w+/, `$& ${flag}`));
    });

    expect([commands.length, refusalsOf([...lines, "-V", "--version", "deploy --help"])]).toEqual([19, []]);
  });
}

withReleases(declareTests);
