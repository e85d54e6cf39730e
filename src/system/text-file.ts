// Reads a text file that a person has saved, which may be in UTF-16 or start with a byte order mark.
import { readFileSync } from "node:fs";

export function readText(file: string): string {
  const bytes = readFileSync(file);
  // Windows PowerShell's `>` writes UTF-16.
  if (bytes[0] === 0xfe && bytes[1] === 0xff) return bytes.subarray(2).swap16().toString("utf16le");
  return bytes.toString(bytes[0] === 0xff && bytes[1] === 0xfe ? "utf16le" : "utf8").replace(/^\uFEFF/, "");
}
