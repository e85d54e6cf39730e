// The files in inspections/ are what inspect.sh printed on Debian 12 guests with Docker 20.10. Only the boot's log is shortened.
import { readFileSync } from "node:fs";
import { parseInspection, type Inspection } from "../../src/remote/inspection.js";

/** `edit` changes the text first, for a case that is close to a captured one. */
export function captured(name: string, edit = (text: string) => text): Inspection {
  return parseInspection(edit(readFileSync(new URL(`inspections/${name}.txt`, import.meta.url), "utf8")));
}

/** The same inspection, with one of its containers changed. */
export function withContainer(inspection: Inspection, name: string, { State = {}, ...rest }): Inspection {
  const containers = inspection.containers.map((one) =>
    one.Name === name ? { ...one, ...rest, State: { ...one.State, ...State } } : one,
  );
  return { ...inspection, containers };
}
