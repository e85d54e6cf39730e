// One environment with a shared stack. Each test starts with v1 or v2 live, and the things "db" and "cache" standing.
import { rmSync } from "node:fs";
import { IS_FULL_MATRIX } from "../support/matrix.js";
import type { Project } from "../support/project.js";
import { projectWithThings, stack, things } from "./stacks-project.js";

const BOTH = `new Thing("db"); new Thing("cache");`;
let project: Project;
const useProgram = (body: string, more = {}) =>
  project.configure({ environment: { stacks: [stack("data", "shared", `() => { ${body} }`, more)] } });

beforeAll(async () => {
  project = await projectWithThings({});
  useProgram(BOTH);
  await project.expectOutcome("deployed", ["deploy", "v1"]);
});

const IN_MATRIX = [
  ["throws inside apply", `new Thing("db").id.apply(() => { throw new Error("no subnet"); });`, {}, "program-failed"],
  ["never ends", `new Thing("db"); for (;;);`, { timeout: "3s" }, "engine-timeout"],
];

test.each([
  ["makes its resources in a promise that nobody awaits", `setTimeout(() => { ${BOTH} }, 300);`, {}, "program-late"],
  ...(IS_FULL_MATRIX ? IN_MATRIX : []),
])(
  "a program that %s fails with the cause, and deletes nothing even with --allow-delete",
  async (_, body, more, code) => {
    useProgram(body, more);
    const { result } = await project.run(["deploy", "v2", "--allow-delete"]);

    expect(result).toMatchObject({ error: { code }, live: { version: "v1" }, leftovers: [] });
    expect(result.error.message).toContain('"data"');
    if (code.startsWith("program")) expect(result.error.hint).not.toContain("import");
    expect([things(project), await project.serving()]).toEqual([["cache", "db"], "v1"]);
  },
);

test("the commands in a shared stack's hint mend it, for a resource that exists and one that is gone", async () => {
  useProgram(`${BOTH} new Thing("queue");`);
  project.write("things/queue", '"plain"');
  project.write("create-queue.fail", "queue already exists");
  const { error } = (await project.run(["deploy", "v1"])).result;
  expect(error.message).toContain("queue already exists");
  rmSync(project.path("things/cache"));

  const commands = error.hint.match(/(?<=`cutover )pulumi [^`]+/g);
  expect(commands).toHaveLength(2);
  for (const command of commands)
    await project.expectOutcome(
      "ok",
      command.replace("<type> <name> <id>", "things:index:Thing queue queue").split(" "),
    );

  await project.expectOutcome("unchanged", ["deploy", "v1"]);
  expect(things(project)).toEqual(["cache", "db", "queue"]);
});

test("a shared stack loses a resource only with --allow-delete, and a rollback leaves it as it is", async () => {
  useProgram(`new Thing("db", "bigger");`);
  const { plan, warnings } = await project.expectOutcome("ok", ["plan", "v2"]);
  expect(plan.stacks[0].changes).toContainEqual(expect.objectContaining({ operation: "delete", name: "cache" }));
  expect(warnings).toEqual([expect.stringContaining("--allow-delete")]);

  const { error } = (await project.run(["deploy", "v2"])).result;
  expect(error).toMatchObject({ code: "would-delete", message: expect.stringContaining("delete cache") });
  expect([project.read("things/cache"), project.read("things/db")]).toEqual(['"plain"', '"plain"']);

  await project.expectOutcome("deployed", ["deploy", "v2", "--allow-delete"]);
  expect(things(project)).toEqual(["db"]);

  useProgram(BOTH);
  await project.expectOutcome("restored", ["rollback"]);
  expect([await project.serving(), things(project), project.read("things/db")]).toEqual(["v1", ["db"], '"bigger"']);
});
