// Pulumi's project and settings files. The parser is loaded only where a project or stack config needs it.
import { readText } from "../system/text-file.js";

/** Reads a whole number as Go does. One that is too large for JavaScript stays text, which is how a program gets it anyway. */
function wholeNumber(written: string): number | string {
  const digits = written.replaceAll("_", "");
  const value = parseInt(digits, /^[-+]?0[0-7]+$/.test(digits) ? 8 : 10);
  return Number.isSafeInteger(value) ? value : digits;
}

const WHOLE_NUMBER = { tag: "tag:yaml.org,2002:int", default: true, test: /^[-+]?\d[\d_]*$/, resolve: wholeNumber };

/** The first document, which is all that Pulumi reads. */
export async function readYaml(file: string): Promise<unknown> {
  const { default: yaml } = await import("yaml");
  const [first] = yaml.parseAllDocuments(readText(file), {
    merge: true,
    logLevel: "error",
    customTags: (tags) => [WHOLE_NUMBER, ...tags],
  });
  if (first?.errors[0]) throw first.errors[0];
  return first?.toJS() ?? null;
}

/** JSON is YAML, but for some characters that YAML takes only escaped. */
export function asYaml(value: object): string {
  const escape = (character: string): string => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`;
  return JSON.stringify(value).replace(/[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]/g, escape);
}
