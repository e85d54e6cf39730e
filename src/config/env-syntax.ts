// The text of a .env file, as variables. dotenv reads each value. It passes over what it does not understand, and cuts some
// values short, so this gives it one assignment at a time, and only those that can be read in just one way.
import { parse } from "dotenv";

export interface EnvFault {
  line: number;
  /** The variable that the line seems to be about. It may be a piece of a secret, so it is never shown. */
  name: string | undefined;
  /** The rest of a sentence that starts with the line. */
  problem: string;
  /** Only this variable's value is in doubt, and no other line can have been misread. */
  isOnlyValue: boolean;
}

export interface EnvContents {
  /** The variables whose lines have no fault. */
  variables: Map<string, { value: string; line: number }>;
  faults: EnvFault[];
}

const BLANK = /^\s*(#[^]*)?$/;
const NAME = /^\s*(?:export\s+)?([\w.-]+)/;
const ASSIGNMENT = new RegExp(`${NAME.source}\\s*=`);
/** From the "=" on: the quote, what is inside it, and the rest of the line on which it closes. */
const QUOTED = /^[^\S\n]*(["'`])([^]*?)\1([^\n]*)/;
const COMMENT = /(\s+#[^]*)?$/;

/** The first line of a key, of JSON, of a shell's continued line, or of base64 that a tool has wrapped. */
const FIRST_OF_SEVERAL = /^-----BEGIN|^[{[]|\\$|^(?=.*[A-Z])(?=.*[a-z])[A-Za-z\d+/]{64,}$/;
/** The last line of wrapped base64, which looks like an assignment. */
const BASE64_END = /^(?=.*[a-z])([A-Za-z\d]{4})*([A-Za-z\d]{2}==|[A-Za-z\d]{3}=)$/;

const IN_SINGLE_QUOTES = "Put the value in single quotes";

interface Statement {
  /** How many lines it takes. */
  length: number;
  /** The value as it is written, without its quotes. */
  written?: string;
  problem?: string | undefined;
  isOnlyValue?: boolean;
}

function readUnquoted(rest: string, next: string): Statement {
  const written = rest.slice(0, rest.search(/\s#|$/)).trim();
  const isContinued = BASE64_END.test(next) || !(BLANK.test(next) || ASSIGNMENT.test(next));
  if (isContinued && FIRST_OF_SEVERAL.test(written))
    return { length: 1, problem: `has a value that goes on in the next line. ${IN_SINGLE_QUOTES}.` };
  const problem = /^[‘’‚“”„«»]/.test(written)
    ? "has typographic quotes, as a word processor makes them. Use straight ones."
    : written.includes("#")
      ? `has a "#" that may or may not start a comment. ${IN_SINGLE_QUOTES}, or a space before the comment.`
      : undefined;
  return { length: 1, written, problem, isOnlyValue: true };
}

/** `rest` is the whole file from the "=" on. */
function readQuoted(rest: string): Statement {
  const [, quote, written = "", after = ""] = QUOTED.exec(rest) ?? [];
  const length = written.split("\n").length;
  const isClosed = quote !== undefined && after.trimEnd().search(COMMENT) === 0;
  const isOnlyValue = quote !== undefined && length === 1;
  // Readers of .env files agree on no escape but "\n", and in a Windows path even that one is not meant.
  if (quote === '"' && (isClosed || isOnlyValue) && /^[A-Za-z]:\\|\\(?!n|r\\n)/.test(written))
    return { length, isOnlyValue, problem: `has a backslash in double quotes. ${IN_SINGLE_QUOTES}, with no escapes.` };
  if (isClosed) return { length, written, isOnlyValue: true };
  const problem = isOnlyValue
    ? "has text after its closing quote. Use quotes that the value does not contain: ', \" or `."
    : "opens a quote that is not closed at the end of a line.";
  return { length: 1, isOnlyValue, problem };
}

function readStatement(lines: string[], index: number): Statement {
  const line = lines[index] ?? "";
  const start = ASSIGNMENT.exec(line)?.[0].length;
  if (start === undefined) return { length: 1, problem: 'is not NAME=value. If it is a comment, start it with "#".' };
  const rest = line.slice(start);
  if (!/^\s*["'`]/.test(rest)) return readUnquoted(rest, lines[index + 1] ?? "");
  return readQuoted(QUOTED.test(rest) ? rest : lines.slice(index).join("\n").slice(start));
}

export function parseEnvFile(text: string): EnvContents {
  const lines = text.split(/\r\n?|\n/);
  const variables: EnvContents["variables"] = new Map();
  const faults: EnvFault[] = [];
  for (let index = 0; index < lines.length; index++) {
    if (BLANK.test(lines[index] ?? "")) continue;
    const line = index + 1;
    const { length, written, problem, isOnlyValue = false } = readStatement(lines, index);
    const source = lines.slice(index, index + length).join("\n");
    index += length - 1;

    const name = NAME.exec(source)?.[1];
    const refuse = (why: string): void => void faults.push({ line, name, problem: why, isOnlyValue });
    const [value] = problem ? [] : Object.values(parse(source));
    const earlier = variables.get(name ?? "");
    if (/[\0\uFFFD]/.test(written ?? source)) refuse("is not UTF-8. Save the file as that.");
    else if (problem) refuse(problem);
    else if (name === undefined || value === undefined || !isWhole(value, written)) refuse("cannot be read whole.");
    // A template's empty line is often left above the real one.
    else if (earlier?.value && earlier.value !== value)
      refuse(`gives another value to the variable of line ${earlier.line}. Remove one of the two.`);
    else variables.set(name, { value, line });
  }
  for (const { name = "" } of faults) variables.delete(name);
  return { variables, faults };
}

function isWhole(value: string, written = ""): boolean {
  return value === written || value === written.replaceAll("\\n", "\n").replaceAll("\\r", "\r");
}
