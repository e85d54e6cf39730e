import { existsSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";

export const ROOT = fileURLToPath(new URL("../..", import.meta.url));

export const read = (path: string): string => readFileSync(join(ROOT, path), "utf8");

/** Paths from the repository's top. */
export function filesIn(folder: string, extension: string, recursive = true): string[] {
  if (!existsSync(join(ROOT, folder))) return [];
  return readdirSync(join(ROOT, folder), { recursive, encoding: "utf8" })
    .filter((path) => path.endsWith(extension) && !/(^|\/)(node_modules|\.cutover)\//.test(path))
    .map((path) => join(folder, path));
}

/** A fenced block. Its groups are the indent, the language and the text. */
export const FENCED = /^( *)```(\w*).*\n([^]*?)^\1```/gm;

/** The cells of each row of the tables between a heading and the next one. */
export function tableUnder(page: string, heading: string): string[][] {
  const section = read(page)
    .split(/^#+ /m)
    .find((text) => text.startsWith(`${heading}\n`));
  if (section === undefined) throw new Error(`${page} has no heading ${heading}`);
  const rows = (section.match(/(^\|.*\n)+/gm) ?? []).flatMap((table) => table.trim().split("\n").slice(2));
  return rows.map((row) =>
    row
      .split("|")
      .slice(1, -1)
      .map((cell) => cell.trim()),
  );
}

/** What a text has in backticks. */
export const codeIn = (text: string): string[] => Array.from(text.matchAll(/`([^`]+)`/g), ([, code]) => code);

/** The names in a table's first column, sorted. */
export const namesUnder = (page: string, heading: string): string[] =>
  tableUnder(page, heading)
    .flatMap(([first]) => codeIn(first))
    .sort();
