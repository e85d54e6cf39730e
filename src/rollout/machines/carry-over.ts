// A release's inputs may contain its own id and its stacks' outputs. This file finds and replaces those, so that two
// releases can be compared, or an earlier one rebuilt.
import type { MachineContext } from "../../contracts/config.js";
import type { JsonObject } from "../../contracts/json.js";
import { withoutCredentials } from "../../system/secrets.js";
import { canonicalJson } from "../model/layout.js";
import { label } from "../model/queries.js";
import type { PastRelease } from "../model/state.js";
import type { Reader } from "../world.js";
import type { Sealed } from "./sealed.js";

/** Shorter outputs are not replaced, since a text such as a port number may appear in the inputs by chance. */
const SHORTEST_TRACED_OUTPUT = 8;

type Owned = Pick<MachineContext, "release" | "outputs">;

function textsIn(value: unknown, path: string): [path: string, text: string][] {
  if (typeof value === "string" || typeof value === "number") return [[path, String(value)]];
  if (typeof value !== "object" || value === null) return [];
  return Object.entries(value).flatMap(([key, inner]) => textsIn(inner, `${path}.${key}`));
}

/** The values that belong to one release alone, by their path: its id, and the outputs of its stacks. */
function releaseValues({ release, outputs }: Owned): Map<string, string> {
  return new Map([["release", release], ...textsIn(outputs, "outputs")]);
}

function replaceIn(inputs: JsonObject, replacements: Map<string, string>): JsonObject {
  const olds = [...replacements.keys()].filter((old) => old.length >= SHORTEST_TRACED_OUTPUT);
  if (olds.length === 0) return inputs;
  const escaped = olds.sort((a, b) => b.length - a.length).map((old) => old.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"));
  const pattern = new RegExp(escaped.join("|"), "g");
  return JSON.parse(JSON.stringify(inputs), (_, value: unknown) =>
    typeof value === "string" ? value.replace(pattern, (old) => replacements.get(old) ?? old) : value,
  ) as JsonObject;
}

/**
 * The inputs as text, without secrets and the release's own values. Two releases that are built alike have the same.
 */
export function blueprintOf(inputs: JsonObject, origin: Owned): string {
  const places = new Map([...releaseValues(origin)].map(([path, text]) => [text, `<${path}>`]));
  return withoutCredentials(canonicalJson(replaceIn(inputs, places)));
}

/**
 * Adapts an earlier release's inputs for its rebuild. That release and its stacks are gone, so their id and outputs are
 * replaced by the new ones.
 */
export function carryOver({ world }: Reader, target: PastRelease, own: Sealed["inputs"], to: Owned): JsonObject {
  const now = releaseValues(to);
  const replacements = new Map<string, string>();
  const text = JSON.stringify(own.inputs);
  for (const [path, old] of releaseValues({ release: target.id, outputs: own.outputs })) {
    const fresh = now.get(path);
    if (fresh === old) continue;
    if (fresh !== undefined && old.length >= SHORTEST_TRACED_OUTPUT) replacements.set(old, fresh);
    else if (old !== "" && text.includes(old)) {
      const message = `The inputs that ${label(target)} ran on may hold ${path} as it was then. If so, roll back with --current-config.`;
      world.emit({ type: "warning", message });
    }
  }
  return replaceIn(own.inputs, replacements);
}
