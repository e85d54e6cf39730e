// Pulumi's project and settings files. The parser is loaded only where a project or stack config needs it.
import { readFile } from "node:fs/promises";

export async function readYaml(file: string): Promise<unknown> {
  const { default: yaml } = await import("yaml");
  return yaml.parse(await readFile(file, "utf8"), { merge: true, logLevel: "error" });
}

/** JSON is YAML, but for some characters that YAML takes only escaped. */
export function asYaml(value: object): string {
  const escape = (character: string): string => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`;
  return JSON.stringify(value).replace(/[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]/g, escape);
}
