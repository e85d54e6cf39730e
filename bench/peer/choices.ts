// What the measure `peer` can be asked for on the command line.
import { parseArgs } from "node:util";

const USUAL_ROWS = ["spare", "spare-defaults", "standby", "spare-rollback", "no-docker"] as const;
const ROWS = [...USUAL_ROWS, "no-spare", "restart"] as const;

const VARIANTS = [
  "big-image",
  "migration",
  "workers",
  "library",
  "kept-alive",
  "standing-spare",
  "default-waits",
  "redeploy",
] as const;

export type RowName = (typeof ROWS)[number];

export const PEER_OPTIONS = {
  row: { type: "string", multiple: true },
  with: { type: "string", multiple: true },
  machines: { type: "string" },
  timeline: { type: "boolean" },
} as const;

export const PEER_USAGE = `For peer: [--row ${ROWS.join("|")}]… [--with ${VARIANTS.join("|")}]… [--machines N] [--timeline]`;

function pick<Name extends string>(kind: string, known: readonly Name[], given: readonly string[]): Name[] {
  const unknown = given.find((name) => !known.some((one) => one === name));
  if (unknown !== undefined) throw new Error(`There is no ${kind} "${unknown}".`);
  return known.filter((name) => given.includes(name));
}

/** It passes over the arguments that are not its own. */
export function readChoices(args: string[]) {
  const options = { ...PEER_OPTIONS, rounds: { type: "string" } } as const;
  const { values } = parseArgs({ args, options, allowPositionals: true });
  const { row = USUAL_ROWS, with: variants = [], machines = "1", timeline = false } = values;
  if (!/^[1-9]\d*$/.test(machines)) throw new Error("--machines must be a whole number, 1 or more.");
  return {
    rows: pick("row", ROWS, row),
    variants: pick("variant", VARIANTS, variants),
    machines: Number(machines),
    timeline,
  };
}

export type Choices = ReturnType<typeof readChoices>;
