import { stripVTControlCharacters } from "node:util";

/** In narrower space than this, a hanging indent costs more than it helps. */
const NARROWEST_COLUMN = 24;

export function widthOf(text: string): number {
  return Array.from(stripVTControlCharacters(text)).length;
}

export function truncate(text: string, width: number): string {
  if (widthOf(text) <= width) return text;
  return width < 1
    ? ""
    : `${Array.from(text)
        .slice(0, width - 1)
        .join("")}…`;
}

/** `prefix`, then `text` wrapped beneath itself. A command in backticks is never broken, so that it can be copied. */
export function hang(prefix: string, text: string, width: number): string {
  const indent = " ".repeat(
    width - widthOf(prefix) < NARROWEST_COLUMN ? Math.min(4, widthOf(prefix)) : widthOf(prefix),
  );
  const lines: string[] = [];
  for (const paragraph of text.split("\n")) {
    let line = lines.length === 0 ? prefix : indent;
    let isEmpty = true;
    for (const [word] of paragraph.matchAll(/ *(?:`[^`]*`|[^ ])+/g)) {
      if (!isEmpty && width !== Infinity && widthOf(line + word) > width) {
        lines.push(line);
        line = indent + word.trimStart();
      } else {
        line += word;
      }
      isEmpty = false;
    }
    lines.push(line.trimEnd());
  }
  return `${lines.join("\n")}\n`;
}
