// Which unset secrets may have got into a function of the config. A function cannot be looked into, so this errs on the
// safe side: a secret stays out of all functions only if it is written straight into a key of the default export.
import { unsetIn, type Unset } from "../system/placeholders.js";
import type { EvaluatedConfig } from "./import-file.js";

export interface InFunctions {
  /** The calls of `secret()` that no key holds. They are in a function, or were hashed, or are not used. */
  inNoKey: Unset[];
  /** One that a function may have kept in any form. */
  any: Unset | undefined;
  /** One that a function may have kept as text, which would not throw when it is used. */
  asText: Unset | undefined;
}

/** The sites of the `export default` statement, which ends where another statement begins a line. */
function sitesOfExport({ file, source }: EvaluatedConfig): string[] {
  const lines = source.split(/\r\n?|\n/);
  const start = lines.findIndex((line) => /^\s*(export default|module\.exports)\b/.test(line));
  if (start === -1) return [];
  const next = lines.findIndex((line, index) => index > start && /^\w/.test(line));
  return lines.slice(start, next === -1 ? undefined : next).map((_, index) => `${file}:${start + index + 1}`);
}

export function unsetInFunctions(evaluated: EvaluatedConfig): InFunctions {
  const { exported, calls, skippedVariables } = evaluated;
  const [inKeys, inExport] = [unsetIn(exported), sitesOfExport(evaluated)];
  const all = [...new Set([...calls, ...skippedVariables, ...inKeys])];
  const mayBeKept = (unset: Unset, site: string): boolean => !inKeys.includes(unset) || !inExport.includes(site);
  const asText = all.find((unset) => unset.textSites.some((site) => mayBeKept(unset, site)));
  return {
    inNoKey: [...calls].filter((unset) => !inKeys.includes(unset)),
    any: asText ?? all.find((unset) => mayBeKept(unset, unset.site)),
    asText,
  };
}
