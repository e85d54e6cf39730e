// What the machine's programs make of the folders on a volume. Temporary folders take its place.
import { execFileSync } from "node:child_process";
import { mkdirSync, readdirSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { pythonProgram } from "../../src/remote/script.js";
import { scratchFolder } from "../support/scratch.js";

function evaluate(module: string, expression: string): unknown {
  const input = `${pythonProgram(module)}\nimport json\nprint(json.dumps(${expression}))`;
  return JSON.parse(execFileSync("python3", ["-IS", "-"], { input, encoding: "utf8" }));
}

function folderWith(files: Record<string, string>): string {
  const folder = scratchFolder();
  for (const [name, text] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, name)), { recursive: true });
    writeFileSync(join(folder, name), text);
  }
  return folder;
}

function schemaFileAt(path: string, names: string[]): unknown {
  const folder = folderWith(Object.fromEntries(names.map((name) => [name, "text"])));
  return evaluate("schema_files", `find_schema_file("${folder}", "${path}")`);
}

test.each([
  ["Rails", "/rails/db", "migrate/20240101000000_create_users.rb"],
  ["Rails", "/rails/db", "schema.rb"],
  ["Rails", "/rails/db", "queue_schema.rb"],
  ["Rails", "/rails/db", "structure.sql"],
  ["Rails", "/rails/db/migrate", "20240101000000_create_users.rb"],
  ["Prisma", "/app/prisma", "schema.prisma"],
  ["Prisma", "/app/prisma", "migrations/20240101000000_init/migration.sql"],
  ["Laravel", "/var/www/html/database", "migrations/0001_01_01_000000_create_users_table.php"],
  ["Laravel", "/var/www/html/database", "schema/sqlite-schema.sql"],
  ["Django", "/srv/site", "apps/shop/migrations/0001_initial.py"],
  ["Alembic", "/app/db", "alembic/versions/1975ea83b712_create_users.py"],
  ["Knex", "/app/data", "migrations/20240101000000_users.js"],
  ["Drizzle", "/app/drizzle", "0000_wild_thor.sql"],
  ["Drizzle", "/app/src/db", "schema.ts"],
  ["Flyway", "/app/sql", "V1__users.sql"],
  ["PocketBase", "/pb", "pb_migrations/1700000000_users.js"],
])("%s keeps its migrations or its schema in %s, as %s", (_, path, name) => {
  expect(schemaFileAt(path, ["app.sqlite3", name])).toBe(`${path}/${name}`);
});

test.each([
  ["/data", ["gitea/conf/app.ini", "gitea/gitea.db", "git/.ssh/environment"]],
  ["/var/lib/ghost/content", ["data/ghost.db", "themes/casper/gulpfile.js", "themes/casper/lib/schema.js"]],
  ["/rails/storage", [".keep", "production.sqlite3"]],
  ["/var/www/html/storage", ["app/.gitignore", "framework/views/0a1b.php"]],
  ["/var/www/html/wp-content", ["index.php", "plugins/seo/migrations/1_links.php"]],
  ["/home/node/.n8n", ["nodes/node_modules/orm/migrations/1.js"]],
  ["/opt/migrations/data", ["2024-01-01.sql", "20240101_backup.sql", "migrations/README.md", "schema.json"]],
])("%s, with %j, is a folder for data", (path, names) => {
  expect(schemaFileAt(path, names)).toBeNull();
});

describe.each([
  ["is_seed_of_another", '"r2"', { seededFor: "r1" }, [{ seededFor: "r2" }, { carried: { from: [["app", "noon"]] } }]],
  [
    "is_copy_from",
    '[["app", "evening"]]',
    { carried: { from: [["app", "noon"]] } },
    [{ carried: { from: [["another app", "noon"]] } }, { seededFor: "r1" }],
  ],
])("a folder may be discarded by %s", (question, argument, spare, others) => {
  const answerFor = (about: object, marks: Record<string, string>) =>
    evaluate(
      "volume_folders",
      `${question}("${folderWith({ "about.json": JSON.stringify(about), ...marks })}", ${argument})`,
    );

  test("only until visitors have been admitted to it", () => {
    expect([answerFor(spare, { provisional: "" }), answerFor(spare, {})]).toEqual([true, false]);
  });

  test.each([...others, {}])("but not with %j", (about) => {
    expect(answerFor(about, { provisional: "" })).toBe(false);
  });
});

test("a discarded folder leaves nothing behind, also after a copy that was cut off", () => {
  const root = folderWith({
    "paths/a/provisional": "",
    "paths/a/files/x": "",
    "paths/b/files/x": "",
    "staging/new/x": "",
  });

  evaluate("volume_folders", `discard("${root}", "${root}/paths/a")`);

  expect([readdirSync(root), readdirSync(join(root, "paths"))]).toEqual([["paths"], ["b"]]);
});

test("data at other paths is named by its path, or else by its folder, and a provisional folder is no data", () => {
  const root = folderWith({
    "paths/data-1/about.json": '{"path": "/data"}',
    "paths/older-2/about.json": "{}",
    "paths/seed-3/about.json": '{"path": "/seed"}',
    "paths/seed-3/provisional": "",
  });

  expect(evaluate("volume_folders", `data_beside("${root}", ["/uploads"])`)).toEqual(["/data", "paths/older-2"]);
});
