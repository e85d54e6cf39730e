// Writes `init`'s files without overwriting any.
import { appendFileSync, existsSync, lstatSync, mkdirSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";
import { codeOf, CutoverError, messageOf } from "../../contracts/errors.js";

function unwritable(path: string, cause: unknown): CutoverError {
  const hint = "Make the folder writable, and run `cutover init` again.";
  return new CutoverError("init-unwritable", `${path} could not be written: ${messageOf(cause)}`, { hint, cause });
}

/** False if something is there already. */
export function create(path: string, content: string): boolean {
  try {
    mkdirSync(dirname(path), { recursive: true });
    writeFileSync(path, content, { flag: "wx" });
    return true;
  } catch (cause) {
    if (codeOf(cause) === "EEXIST" && existsSync(dirname(path)) && !lstatSync(dirname(path)).isFile()) return false;
    throw unwritable(path, cause);
  }
}

/** False if there is nothing to add. */
export function append(path: string, text: string): boolean {
  try {
    if (text === "") return false;
    mkdirSync(dirname(path), { recursive: true });
    appendFileSync(path, text);
    return true;
  } catch (cause) {
    throw unwritable(path, cause);
  }
}
