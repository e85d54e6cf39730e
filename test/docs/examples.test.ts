import { spawnSync } from "node:child_process";
import { existsSync, mkdirSync, symlinkSync, writeFileSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { useFolders } from "../cli/harness.js";
import { buildScript } from "../support/scratch.js";
import { FENCED, filesIn, read, ROOT } from "./pages.js";

const folder = useFolders();
const PAGES = [...filesIn(".", ".md", false), ...filesIn("docs", ".md"), ...filesIn("examples", ".md")];

/** A `js` block holds a few keys of a config. Its first line says where they go, and so which type they belong to. */
const TYPE_BY_PLACE = {
  "// At the top level:": "Config",
  "// In the environment:": "EnvironmentOptions",
  "// In service:": "ServiceOptions",
  "// In a stack:": "OwnStackOptions",
};

function moduleOf(language: string, text: string): string {
  if (language !== "js") return text;
  const [place] = text.split("\n");
  expect(Object.keys(TYPE_BY_PLACE)).toContain(place);
  return `export const keys: Partial<import("cutover").${TYPE_BY_PLACE[place]}> = { ${text} };`;
}

test("every example of code type-checks against the real types", () => {
  const project = folder();
  const blocks = PAGES.flatMap((page) =>
    Array.from(read(page).matchAll(FENCED))
      .filter(([, , language]) => ["ts", "typescript", "js"].includes(language))
      .map((block, count) => {
        // Padded, so that an error's line number is the page's.
        const padding = "\n".repeat(read(page).slice(0, block.index).split("\n").length);
        // An example of cutover's own source names its file, from which its relative imports start.
        const folder = dirname(/^\/\/ (src\/\S+)\n/.exec(block[3])?.[1] ?? page);
        const path = join(project, folder, `${basename(page)}.${count + 1}.mts`);
        mkdirSync(dirname(path), { recursive: true });
        writeFileSync(path, padding + moduleOf(block[2], block[3]));
        return path;
      }),
  );
  expect(blocks.length).toBeGreaterThan(0);

  const files = [...filesIn(".", ".config.ts", false), ...filesIn("examples", ".ts")].map((path) => join(ROOT, path));
  symlinkSync(join(ROOT, "node_modules"), join(project, "node_modules"));
  const args = ["--beside", project, ...blocks, ...files, join(ROOT, "src/text-files.d.ts")];
  const script = buildScript("test/support/type-errors.script.ts");
  const tsc = spawnSync(process.execPath, [script, ...args], { cwd: ROOT, encoding: "utf8" });
  expect([tsc.stdout + tsc.stderr, tsc.status]).toEqual(["", 0]);
});

/** As GitHub makes them. */
function anchorsOf(page: string): string[] {
  const headings =
    read(page)
      .replace(FENCED, "")
      .match(/(?<=^#+ ).*/gm) ?? [];
  const slugs = headings.map((heading) =>
    heading
      .toLowerCase()
      .replace(/[^\p{L}\p{N} _-]/gu, "")
      .replaceAll(" ", "-"),
  );
  return slugs.map((slug, index) => {
    const earlier = slugs.slice(0, index).filter((other) => other === slug).length;
    return earlier === 0 ? slug : `${slug}-${earlier}`;
  });
}

test.each(PAGES)("the relative links in %s lead to a file and a heading that exist", (page) => {
  const prose = read(page)
    .replace(FENCED, "")
    .replace(/`[^`\n]*`/g, "");
  const broken = (prose.match(/(?<=\]\()(?![a-z]+:)[^)\s]+/g) ?? []).filter((link) => {
    const [path, anchor] = decodeURI(link).split("#");
    const target = path === "" ? page : join(dirname(page), path);
    return !existsSync(join(ROOT, target)) || (anchor && target.endsWith(".md") && !anchorsOf(target).includes(anchor));
  });
  expect(broken).toEqual([]);
});
