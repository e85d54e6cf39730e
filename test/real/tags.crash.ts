// Images that change or vanish in their registry after they were deployed.
import { useBed } from "./bed/use-bed.js";
import { code } from "../support/project.js";
import { buildAt, openShop } from "./shop.js";

const bed = useBed("digitalocean");

test("a tag that has moved is deployed again, and a rollback to a deleted image names a command that works", async () => {
  const { registry, database } = bed;
  const name = `${registry.private}/shop`;
  const image = code(`({ version }) => \`${name}:\${version}\``);
  const { project } = await openShop(bed, { image, registry: registry.login, migrate: undefined, workers: undefined });
  const first = await registry.push(`${name}:latest`, { build: "first" });
  const { live } = await project.expectOutcome("deployed", ["deploy", "latest"]);
  await project.expectOutcome("unchanged", ["deploy", "latest"]);

  await registry.push(`${name}:latest`, { build: "second" });
  await project.expectOutcome("deployed", ["deploy", "latest"]);
  expect(await buildAt(bed)).toBe("second");

  await Promise.all([registry.remove(`${name}:latest`, first), database.setSick("second")]);
  const { code: exitCode, result } = await project.run(["rollback", live.id]);
  expect([exitCode, result.error.code]).toEqual([6, "image-not-found"]);
  expect(result.error.message).toContain("Production is failing");

  await registry.push(`${name}:latest`, { build: "first again" });
  await project.expectOutcome("restored", /`cutover (.*?)`/.exec(result.error.hint)[1].split(" "));
  expect(await buildAt(bed)).toBe("first again");
});
