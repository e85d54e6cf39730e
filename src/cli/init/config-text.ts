// Reads facts from an existing config's text. The config is not run, because it may need secrets that only the pipeline has.
import { IMAGE } from "../../system/names.js";
import { INIT_PLATFORMS, type InitPlatform } from "../program.js";

const withoutComments = (source: string): string => source.replace(/^\s*(\/\/.*|\/\*[^]*?\*\/)/gm, "");

export function platformIn(source: string): InitPlatform {
  return (
    INIT_PLATFORMS.findLast((platform) => new RegExp(`\\b${platform}\\(`).test(withoutComments(source))) ?? "local"
  );
}

export function environmentIn(source: string): string {
  const code = withoutComments(source);
  if (/(^|[{,])\s*["']?production["']?\s*:/m.test(code)) return "production";
  return /\benvironments\s*:\s*\{\s*["']?([\w.-]+)/.exec(code)?.[1] ?? "production";
}

/** Whether an object has the key `service`, with a value or as a shorthand. */
export function hasServiceIn(source: string): boolean {
  return /(^|[{,])\s*["']?service["']?\s*[:,}]/m.test(withoutComments(source));
}

/** The image whose tag is the version. */
export function imageIn(source: string): string | null {
  const name = /\bimage:[^`\n]*=>\s*`([^`]+):\$\{version\}`/.exec(withoutComments(source))?.[1];
  return name !== undefined && IMAGE.test(name) ? name : null;
}

/** The variables that are passed to `secret`. GitHub keeps the prefix GITHUB_ for itself. */
export function secretsIn(source: string): string[] {
  return (
    withoutComments(source).match(/(?<=\bsecret\(\s*process\.env(?:\.|\[["']))(?!GITHUB_)[A-Z_][A-Z\d_]*\b/g) ?? []
  );
}
