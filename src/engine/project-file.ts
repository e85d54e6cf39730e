// Reads a user's Pulumi project, to write a Pulumi.yaml for it in our temporary folder. Ours has the app's name, so its
// stacks are kept, repaired and destroyed like all others, and the project's own stacks and files are never touched.
import { existsSync } from "node:fs";
import { join, resolve } from "node:path";
import * as z from "zod";
import type { ProjectPlace } from "../contracts/engine.js";
import { invalid, messageOf } from "../contracts/errors.js";
import { exemptLoopback } from "./variables.js";
import { readYaml } from "./yaml.js";

const fields = z.record(z.string(), z.unknown());
const pluginList = z.array(z.looseObject({ path: z.string() }));

/** `backend`, `stackConfigDir` and `options` are dropped on purpose, because they would redirect an operation. */
const projectSchema = z.object({
  name: z.string().min(1),
  runtime: z.preprocess(
    (runtime) => (typeof runtime === "string" ? { name: runtime } : runtime),
    z.object({ name: z.string().min(1), options: fields.nullish() }),
  ),
  main: z.string().nullish(),
  // As a string, it is the old name of `stackConfigDir`.
  config: fields.or(z.string().transform(() => null)).nullish(),
  plugins: z.record(z.string(), pluginList).nullish(),
  packages: fields.nullish(),
  requiredPulumiVersion: z.string().optional(),
});

type Fields = z.output<typeof fields>;

export interface ProjectFile {
  /** The project's own name. */
  name: string;
  /** For our Pulumi.yaml: how and where its language and its providers run. */
  settings: Fields;
  /** The config that it declares. Its own keys have no namespace. */
  declared: Fields;
  variables: Record<string, string>;
}

function mapValues<From, To>(record: Record<string, From>, change: (value: From) => To): Record<string, To> {
  return Object.fromEntries(Object.entries(record).map(([key, value]) => [key, change(value)]));
}

/** Pulumi takes these paths from the folder of the Pulumi.yaml, and all others from `main`. */
function withAbsolutePaths(project: z.output<typeof projectSchema>, folder: string): Fields {
  const { runtime, main, plugins, packages, requiredPulumiVersion } = project;
  const ifThere = (path: unknown): unknown =>
    typeof path === "string" && existsSync(resolve(folder, path)) ? resolve(folder, path) : path;
  const source = (given: unknown): unknown => (typeof given === "string" && given[0] === "." ? ifThere(given) : given);
  // If Pulumi has to create a virtualenv or build a Go binary, it does so in our folder, and not in the user's.
  const options = { ...runtime.options, virtualenv: ifThere(runtime.options?.virtualenv), buildTarget: undefined };
  return {
    runtime: { name: runtime.name, options },
    main: resolve(folder, main ?? "."),
    plugins: mapValues(plugins ?? {}, (list) => list.map((one) => ({ ...one, path: resolve(folder, one.path) }))),
    packages: packages
      ? mapValues(packages, (given) => {
          const spec = fields.safeParse(given).data;
          return spec ? { ...spec, source: source(spec.source) } : source(given);
        })
      : undefined,
    requiredPulumiVersion,
  };
}

/** Drops the type of a list or an object. One that holds a secret is given as JSON text, which Pulumi would refuse. */
function takingText(declaration: unknown): unknown {
  const given = fields.safeParse(declaration).data;
  const isStructured = given?.type === "array" || given?.type === "object";
  return isStructured ? { ...given, type: undefined, items: undefined } : declaration;
}

function variablesFor(runtime: string): Record<string, string> {
  if (runtime === "python") return { PYTHONDONTWRITEBYTECODE: "1" };
  // The other PULUMI_NODEJS_ variables are the engine's to set.
  const { PULUMI_NODEJS_TRANSPILE_ONLY: transpileOnly } = process.env;
  if (runtime === "nodejs" && transpileOnly) return { PULUMI_NODEJS_TRANSPILE_ONLY: transpileOnly };
  // .NET's gRPC does not read no_grpc_proxy.
  return runtime === "dotnet" ? exemptLoopback("no_proxy", ["no_proxy", "NO_PROXY"]) : {};
}

/** Throws "invalid". `directory` is the config file's. */
export async function readProjectFile({ key, dir }: ProjectPlace, directory: string): Promise<ProjectFile> {
  const folder = resolve(directory, dir);
  const file = ["yaml", "yml", "json"].map((ending) => join(folder, `Pulumi.${ending}`)).find(existsSync);
  if (file === undefined) {
    const message = `${key}.dir is ${folder}, which ${existsSync(folder) ? "has no Pulumi.yaml" : "does not exist"}.`;
    throw invalid("invalid-project", message, "Give the folder of a Pulumi project, from the config file's.");
  }
  try {
    const project = projectSchema.parse(await readYaml(file));
    const { name, runtime, config } = project;
    const own = (given: string): string => (given.startsWith(`${name}:`) ? given.slice(name.length + 1) : given);
    return {
      name,
      settings: withAbsolutePaths(project, folder),
      declared: Object.fromEntries(
        Object.entries(config ?? {}).map(([given, value]) => [own(given), takingText(value)]),
      ),
      variables: variablesFor(runtime.name),
    };
  } catch (error) {
    const cause = error instanceof z.ZodError ? z.prettifyError(error) : messageOf(error);
    const message = `${file}, the project of ${key}, cannot be used: ${cause.replace(/\s+/g, " ")}`;
    throw invalid("invalid-project", message, "Correct the file, and run the command again.");
  }
}
