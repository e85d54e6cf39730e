import { readFileSync } from "node:fs";
import { join } from "node:path";
import { blankResult } from "../../src/cli/result.js";
import { reportToGithub } from "../../src/cli/report/github.js";
import { createProgram } from "../../src/cli/program.js";
import { httpCheckKeys } from "../../src/config/checks.js";
import { configSchema, endpointSchema, environmentKeys, PLATFORM_KEYS, pulumiKeys } from "../../src/config/schema.js";
import { serviceKeys, sshKeys } from "../../src/config/service.js";
import { ownStackKeys, referencedStackKeys } from "../../src/config/stacks.js";
import { stateKeys } from "../../src/config/state.js";
import { HOOK_NAMES } from "../../src/contracts/config.js";
import { EXIT_CODES } from "../../src/contracts/results.js";
import { writeMetrics } from "../../src/environment/metrics.js";
import { useFolders } from "../cli/harness.js";
import { release } from "../cli/results.js";
import { codeIn, namesUnder, read, tableUnder } from "./pages.js";

describe("docs/cli.md", () => {
  const page = "docs/cli.md";
  const program = createProgram();
  const globals = program.options.map(({ flags }) => flags);
  const heading = (command) => `\`${`${command.name()} ${command.usage().replace("[options]", "").trim()}`.trim()}\``;

  test("it has the real commands and global flags", () => {
    expect(
      read(page)
        .match(/(?<=^### )`.*/gm)
        .sort(),
    ).toEqual(program.commands.map(heading).sort());
    expect(namesUnder(page, "Global flags")).toEqual([...globals].sort());
  });

  test.each(program.commands.map((command) => [command.name(), command]))(
    "it has the real flags of %s",
    (name, command) => {
      const own = command.options.map(({ flags }) => flags).filter((flags) => !globals.includes(flags));
      expect(namesUnder(page, name === "plan" ? "`deploy <version>`" : heading(command))).toEqual(own.sort());
    },
  );

  test("it has every outcome's exit code, and every field of a result", () => {
    const codes = tableUnder(page, "Exit codes").flatMap(([code, names]) =>
      codeIn(names).map((name) => [name, parseInt(code)]),
    );
    expect(Object.fromEntries(codes)).toEqual(EXIT_CODES);
    const common = Object.keys(blankResult(null));
    expect(namesUnder(page, "JSON")).toEqual(common.sort());
    for (const name of program.commands.map((command) => command.name())) {
      const row = tableUnder(page, "Fields by command").find(([commands]) => codeIn(commands).includes(name));
      expect([...common, ...codeIn(row?.[1] ?? "")]).toEqual(expect.arrayContaining(Object.keys(blankResult(name))));
    }
  });
});

describe("docs/config.md", () => {
  const page = "docs/config.md";

  test.each([
    ["Top level", configSchema],
    ["State", stateKeys],
    ["Pulumi", pulumiKeys],
    ["Environment", environmentKeys],
    ["Service", serviceKeys],
    ["SSH", sshKeys],
    ["Endpoint", endpointSchema],
    ["Checks", httpCheckKeys],
    ["Notifications", environmentKeys.shape.notify.unwrap().element],
    ["Stacks", ownStackKeys],
    ["Referenced stacks", referencedStackKeys],
    ...Object.entries(PLATFORM_KEYS).map(([kind, schema]) => [`\`${kind}\``, schema]),
  ])("%s has the real keys, with their defaults", (heading, { shape }) => {
    expect(namesUnder(page, heading)).toEqual(Object.keys(shape).sort());
    for (const [key, documented] of tableUnder(page, heading)) {
      const field = shape[codeIn(key)[0]];
      const { success, data } = field.safeParse(undefined);
      const isEmpty = data === undefined || (typeof data === "object" && Object.keys(data).length === 0);
      const [literal] = codeIn(documented);
      expect({ key, required: documented === "required", value: literal && field.parse(JSON.parse(literal)) }).toEqual({
        key,
        required: !success,
        value: isEmpty ? undefined : data,
      });
    }
  });

  test("it has every hook", () => {
    expect(namesUnder(page, "Hooks")).toEqual([...HOOK_NAMES].sort());
  });
});

describe("docs/pipelines.md", () => {
  const page = "docs/pipelines.md";
  const folder = useFolders();

  test("it has the real step outputs", () => {
    const path = (process.env.GITHUB_OUTPUT = join(folder(), "outputs"));
    reportToGithub(blankResult(null), null, []);
    expect(namesUnder(page, "Step outputs")).toEqual(
      readFileSync(path, "utf8")
        .match(/^[^=\n]+/gm)
        .sort(),
    );
  });

  test("it has the real metrics", async () => {
    const path = join(folder(), "metrics");
    const checks = [{ name: "a", passed: true, latencyMs: 1, certExpiresAt: "2030-01-01T00:00:00Z" }];
    await writeMetrics(path, {
      ...blankResult("canary"),
      live: release("v1"),
      checks,
      traffic: [{ release: "r1", version: "v1", percent: 100 }],
    });
    expect(namesUnder(page, "Metrics")).toEqual(
      readFileSync(path, "utf8")
        .match(/(?<=# TYPE )\w+/g)
        .sort(),
    );
  });
});
