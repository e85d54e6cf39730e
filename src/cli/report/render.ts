// Lays a report out as text.
import type { Channel } from "../output/channel.js";
import { hang } from "../output/layout.js";
import { clean, oneLine } from "../output/safe-text.js";
import type { Failure, Report, Row, Tone } from "./report.js";

type Page = Pick<Channel, "colors" | "width" | "isInteractive">;

const COLORS = { good: "green", bad: "red", notice: "yellow" } as const;
const MARKS = { good: "✔", bad: "✖", notice: "!" };

function renderTitle(title: string, tone: Tone | undefined, { colors, width, isInteractive }: Page): string {
  const mark = tone && isInteractive ? `${colors[COLORS[tone]](MARKS[tone])} ` : "";
  return hang(mark, colors.bold(oneLine(title)), width);
}

function renderRows(rows: Row[], { colors, width }: Page): string {
  const labelWidth = Math.max(0, ...rows.map(({ label }) => label.length));
  return rows
    .map(({ label, text, tone }) => {
      const paint = colors[tone ? COLORS[tone] : "dim"];
      return hang(labelWidth === 0 ? "  " : `  ${paint(label.padEnd(labelWidth))}  `, clean(text), width);
    })
    .join("");
}

export function renderReport({ headline, tone, rows, sections, advice }: Report, page: Page): string {
  const blocks = [
    renderTitle(headline, tone, page) + renderRows(rows, page),
    ...sections.map((section) => renderTitle(section.title, section.tone, page) + renderRows(section.rows, page)),
    renderRows(advice, page),
  ];
  return blocks.filter(Boolean).join("\n");
}

export function renderFailure({ message, diagnostics, rows }: Failure, page: Page): string {
  const { red, bold, dim } = page.colors;
  const quoted = diagnostics === null ? [] : clean(diagnostics).split("\n");
  return [
    hang(`${red(bold("Error:"))} `, clean(message), page.width),
    ...quoted.map((line) => `  ${dim("|")} ${line}\n`),
    ...rows.map(({ label, text }) => hang(`${bold(`${label}:`)} `, clean(text), page.width)),
  ].join("");
}
