// `{ dir }`: a Pulumi project on disk, wherever the config takes a program.
import * as z from "zod";
import type { ExistingProject } from "../contracts/engine.js";
import { CutoverError } from "../contracts/errors.js";
import type { Json, JsonObject } from "../contracts/json.js";
import { callable, either, isFields, isJson, keys, refuse, text } from "./fields.js";
import { inputFields, resolveInputs } from "./platforms/inputs.js";

/** A key with no namespace is the project's own. Null leaves a key out. */
export type ProjectConfig = Record<string, Json | undefined>;

export interface ProjectOptions<Context> {
  /** The folder with its Pulumi.yaml, from the config file's. */
  dir: string;
  /** Stack config, besides the context, which it gets under `cutover:`. No Pulumi.<stack>.yaml is read. */
  config?: ProjectConfig | ((context: Context) => ProjectConfig | Promise<ProjectConfig>) | undefined;
  /** The export, or a dotted path into one, for each name that cutover looks for: `{ host: "publicIp" }`. */
  outputs?: Record<string, string> | undefined;
}

const NAMESPACE = "cutover:";

const configFields = {
  config: z
    .record(
      z
        .string()
        .regex(/^([\w.-]+:)?[\w.][\w./-]*$/, 'must be a name such as "size" or "aws:region"')
        .refine((key) => !key.startsWith(NAMESPACE), "is set by cutover itself"),
      z.custom<Json>((value) => isJson(value), "must be plain data, without functions or Pulumi outputs").optional(),
    )
    .optional(),
};

function exportAt(exports: JsonObject, path: string): Json | undefined {
  const step = (value: Json | undefined, key: string): Json | undefined =>
    typeof value === "object" && value !== null && Object.hasOwn(value, key) ? (value as JsonObject)[key] : undefined;
  return step(exports, path) ?? path.split(".").reduce(step, exports);
}

export function missingExport(key: string, path: string, exports: JsonObject): CutoverError {
  const known = Object.keys(exports).join(", ") || "nothing";
  return new CutoverError("program-result", `The project of ${key} has no output "${path}". It exports ${known}.`, {
    hint: `Export it, or name the right one in ${key}.outputs.`,
  });
}

function existingProject(given: { dir: string; config?: unknown; outputs: ProjectConfig }): ExistingProject {
  const { dir } = given;
  const paths = Object.entries(given.outputs).filter((entry): entry is [string, string] => entry[1] !== undefined);
  const withAliases = (exports: JsonObject): JsonObject => {
    const found = paths.map(([name, path]): [string, Json | undefined] => [name, exportAt(exports, path)]);
    return { ...exports, ...Object.fromEntries(found.filter(([, value]) => value !== undefined)) };
  };
  return {
    dir,
    withAliases,
    async run(key, context) {
      const { config } = await resolveInputs(configFields, given, context, key);
      const ours = Object.entries(context).map(([name, value]): [string, unknown] => [NAMESPACE + name, value]);
      return {
        ...{ key, dir },
        config: { ...config, ...(Object.fromEntries(ours) as JsonObject) },
        outputsFrom(exports) {
          const [, missing] = paths.find(([, path]) => exportAt(exports, path) === undefined) ?? [];
          if (missing !== undefined) throw missingExport(key, missing, exports);
          return withAliases(exports);
        },
      };
    },
  };
}

/** Where `outputNames` is given, a project's `outputs` may map only those names. */
export function programOrProject<F>(outputNames?: string[]): z.ZodType<F | ExistingProject> {
  const outputs: z.ZodType<ProjectConfig> = outputNames
    ? keys(Object.fromEntries(outputNames.map((name) => [name, text.optional()])))
    : z.record(text, text);
  const project = keys({ dir: text, ...inputFields(configFields), outputs: outputs.default({}) });
  return either<F | ExistingProject>((value) => {
    if (typeof value === "function") return callable<F>();
    return isFields(value)
      ? project.transform(existingProject)
      : refuse("must be a function, or { dir } for a Pulumi project");
  });
}
