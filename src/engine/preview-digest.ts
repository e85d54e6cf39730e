// Reads what `pulumi preview --json` prints.
import * as z from "zod";
import type { ResourceChange } from "../contracts/engine.js";

const resourceState = z.object({ custom: z.boolean().optional() }).optional();

const digestSchema = z.object({
  steps: z
    .array(z.object({ op: z.string(), urn: z.string(), oldState: resourceState, newState: resourceState }))
    .default([]),
  diagnostics: z
    .array(z.object({ urn: z.string().optional(), message: z.string().default(""), severity: z.string().optional() }))
    .default([]),
});

const OPERATIONS: Record<string, ResourceChange["operation"] | undefined> = {
  create: "create",
  import: "create",
  update: "update",
  replace: "replace",
  "create-replacement": "replace",
  "import-replacement": "replace",
  "read-replacement": "replace",
  delete: "delete",
};

export interface PreviewDigest {
  /** Of real resources only: stacks, components and providers exist nowhere but in the state. */
  changes: ResourceChange[];
  /** Laid out as `up` prints them. */
  diagnostics: string;
}

export function splitUrn(urn: string): { type: string; name: string } {
  const [, , types = "", ...name] = urn.split("::");
  return { type: types.split("$").at(-1) ?? "", name: name.join("::") };
}

/** Null if the text holds no preview. */
export function parsePreview(stdout: string): PreviewDigest | null {
  let digest: z.output<typeof digestSchema>;
  try {
    digest = digestSchema.parse(JSON.parse(/^\{.*\}/ms.exec(stdout)?.[0] ?? ""));
  } catch {
    return null;
  }
  const changes = new Map<string, ResourceChange>();
  for (const { op, urn, oldState, newState } of digest.steps) {
    const operation = OPERATIONS[op];
    const resource = splitUrn(urn);
    const isReal = (oldState?.custom ?? newState?.custom) === true && !resource.type.startsWith("pulumi:providers:");
    if (operation && isReal) changes.set(`${operation} ${urn}`, { operation, ...resource });
  }
  const errors = digest.diagnostics.filter(({ severity }) => severity === "error");
  const diagnostics = errors.map(({ urn, message }) => {
    const { type, name } = splitUrn(urn ?? "");
    return `${urn ? `${type} (${name}):\n` : ""}${message.replace(/^(error: )?/, "error: ")}`;
  });
  return { changes: [...changes.values()], diagnostics: diagnostics.join("\n") };
}
