import { cpSync, existsSync } from "node:fs";
import { join } from "node:path";
import { ROOT } from "../docs/pages.js";
import { createProject } from "../support/project.js";
import { blocksOf, shellIn } from "./blocks.js";

test("the notes example does what its README says", async () => {
  const project = await createProject({ config: null });
  const filter = (path) => !/(\.cutover|node_modules|notes\.db\.json|002-more\.js)$/.test(path);
  cpSync(join(ROOT, "examples/notes"), project.directory, { recursive: true, filter });
  project.env.LOCAL_PORT = String(project.port);
  const shell = shellIn(project);
  const [story, cleanUp] = blocksOf("examples/notes/README.md", "sh");

  expect((await shell(story)).match(/Applied \S+/g)).toEqual(["Applied 001-notes.js", "Applied 002-more.js"]);
  const response = await fetch(`${project.url}/notes`, { headers: { connection: "close" } });
  expect(response.headers.get("x-version")).toBe("v1");
  expect(await response.json()).toEqual([{ text: "Welcome" }, { text: "Hello again" }]);

  await shell(`${/^export .*/m.exec(story)[0]}\n${cleanUp}`);
  expect([existsSync(project.path("notes.db.json")), project.stacks()]).toEqual([false, []]);
});
