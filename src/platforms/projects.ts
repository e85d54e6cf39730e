// A Pulumi project as a platform's program: from what it exports to the machines, or the address.
import { missingExport } from "../config/project.js";
import type { ExistingProject, ProjectContext, ProjectRun } from "../contracts/engine.js";
import { CutoverError } from "../contracts/errors.js";
import type { Json, JsonObject } from "../contracts/json.js";
import { containsSecret } from "../system/secrets.js";
import { ADDRESS, checkAnswer, MACHINES, type Answer } from "./custom/answers.js";

/** Some providers give an id as a number, and some a port as text. */
function place(id: Json | undefined, host: Json | undefined, port: Json | undefined): JsonObject {
  return {
    id: typeof id === "number" ? String(id) : id,
    host,
    port: typeof port === "string" && /^\d+$/.test(port) ? Number(port) : port,
  };
}

/** The output `machines`, or else `id`, `host` and `port`. With several machines, each of these may be a list. */
function machinesAmong(key: string, exports: JsonObject): Json {
  const { machines, id, host, port } = exports;
  if (id === undefined && host === undefined && machines !== undefined) return machines;
  if (id === undefined || host === undefined) throw missingExport(key, id === undefined ? "id" : "host", exports);
  const nth = (value: Json | undefined, index: number): Json | undefined =>
    Array.isArray(value) ? value[index] : value;
  return (Array.isArray(id) ? id : [id]).map((one, index) => place(one, nth(host, index), nth(port, index)));
}

function addressAmong(key: string, exports: JsonObject): Json {
  if (exports.host === undefined) throw missingExport(key, "host", exports);
  return place(exports.id, exports.host, exports.port);
}

function checked<T>(option: string, answer: Answer<T>, value: Json): Json {
  const text = JSON.stringify(checkAnswer(option, answer, value));
  if (!containsSecret(text)) return JSON.parse(text) as Json;
  throw new CutoverError(
    "custom-result",
    `platform.${option} exports a secret id or host, but those are journalled and shown.`,
    {
      hint: "Where Pulumi marks a value as secret only because of what it came from, pass it through `unsecret`.",
    },
  );
}

/** `option` is the platform's option that names the project. */
export async function releaseRun(
  option: string,
  project: ExistingProject,
  context: ProjectContext,
): Promise<ProjectRun> {
  const run = await project.run(`platform.${option}`, context);
  return {
    ...run,
    outputsFrom: (exports) => ({
      machines: checked(option, MACHINES, machinesAmong(run.key, run.outputsFrom(exports))),
    }),
  };
}

export async function addressRun(project: ExistingProject, context: ProjectContext): Promise<ProjectRun> {
  const run = await project.run("platform.address", context);
  return {
    ...run,
    // With no target there may be nothing to make, as for a DNS record.
    mayBeEmpty: context.target === null,
    outputsFrom: (exports) => ({
      address: checked("address", ADDRESS, addressAmong(run.key, run.outputsFrom(exports))),
    }),
  };
}
