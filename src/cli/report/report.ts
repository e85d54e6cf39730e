// A report is a result put into words. This file lays it out as text, and github.ts as Markdown. Its words are raw, so
// each layout must pass them through `clean`.
import { EXIT_CODES, type Outcome } from "../../contracts/results.js";
import type { Channel } from "../channel.js";
import { clean, hang, oneLine } from "../text.js";

export type Tone = "good" | "bad" | "notice";

export interface Row {
  label: string;
  text: string;
  tone?: Tone;
}

export interface Section {
  title: string;
  tone?: Tone;
  rows: Row[];
}

export interface Failure {
  message: string;
  diagnostics: string | null;
  /** What is serving now, and what to do next. */
  rows: Row[];
}

export interface Report {
  headline: string;
  tone: Tone;
  rows: Row[];
  sections: Section[];
  /** What to do next, after a success. */
  advice: Row[];
  failure: Failure | null;
}

export function toneOf(outcome: Outcome): Tone {
  if (["busy", "interrupted", "inconclusive"].includes(outcome)) return "notice";
  return EXIT_CODES[outcome] === 0 ? "good" : "bad";
}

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
