// What flows into a release's programs and hooks: earlier stacks' outputs, and the machine inputs, be they
// today's or those that an earlier release ran on.
import type { MachineContext, Outputs, StackContext } from "../../contracts/config.js";
import type { ExistingProject, ProgramCall, StackOutputs } from "../../contracts/engine.js";
import { CutoverError, hasCode } from "../../contracts/errors.js";
import type { JsonObject } from "../../contracts/json.js";
import type { Access, ServiceSpec } from "../../contracts/remote.js";
import { withoutCredentials } from "../../system/secrets.js";
import { sha256 } from "../../system/sha256.js";
import type { BuiltFrom } from "../model/entries.js";
import { canonicalJson, layersBefore, layersOf, programKey, projectsOf, type Layer } from "../model/layout.js";
import { certain, label, rebuildIn, runOf, type Rebuild } from "../model/queries.js";
import { MACHINE, type PastRelease, type Release, type ServiceRecord } from "../model/state.js";
import type { Reader, World } from "../world.js";
import { doorsToClose } from "./doors.js";
import { unseal, type Sealed } from "./sealed.js";

/** A release as far as its programs care, so that one which is only planned will do. */
export type Subject = Pick<Release, "id" | "version" | "stacks" | "machines"> &
  Partial<Pick<Release, "fingerprint" | "closedDoors">>;

async function cached(reader: Reader, key: string, read: () => Promise<StackOutputs>): Promise<JsonObject> {
  const outputs = reader.outputs.get(key) ?? (await read());
  reader.outputs.set(key, outputs);
  return outputs.values;
}

function projectOf(layer: Layer): ExistingProject | undefined {
  return "program" in layer && typeof layer.program === "object" ? layer.program : undefined;
}

/** Throws "invalid" for a `dir` that holds no project. No way back calls this. */
export async function assertProjects({ config, engine }: World): Promise<void> {
  for (const project of projectsOf(config)) await engine.checkProject(project);
}

/** Null for a stack that does not exist. */
async function outputsOfLayer(
  reader: Reader,
  release: Subject,
  layer: Layer,
  timeoutMs: number,
): Promise<JsonObject | null> {
  const { engine, config } = reader.world;
  const operation = { timeoutMs, signal: reader.signal };
  if (layer.scope === "machine") return null;
  if (layer.scope === "ref") {
    const reference = { ref: layer.ref, backend: layer.backend ?? config.pulumi.backend, passphrase: layer.passphrase };
    return cached(reader, `ref ${layer.name}`, () => engine.reference(reference, operation));
  }
  const record = (layer.scope === "shared" ? reader.state.shared : release.stacks).find(
    ({ name }) => name === layer.name,
  );
  if (!record || (record.status === "creating" && layer.scope === "release")) return null;
  if (record.outputs) return record.outputs;
  return cached(reader, record.stack, () => engine.outputs(record.stack, operation)).catch((error: unknown) => {
    // A shared stack's first `up` was cut off before the stack came to be.
    if (record.status === "creating" && hasCode(error, "stack-not-found")) return null;
    throw error;
  });
}

export async function outputsOf(
  reader: Reader,
  release: Subject,
  layers = layersOf(reader.world.config),
  timeoutMs = reader.world.config.upTimeoutMs,
): Promise<Outputs> {
  const outputs: Outputs = {};
  for (const layer of layers) {
    const values = await outputsOfLayer(reader, release, layer, timeoutMs);
    if (values) outputs[layer.name] = projectOf(layer)?.withAliases(values) ?? values;
  }
  return outputs;
}

export async function machineContext(reader: Reader, release: Subject, layers: Layer[]): Promise<MachineContext> {
  const { app, environment } = reader.world.config;
  const version = certain(release.version, `version for ${release.id}`);
  return { app, environment, version, release: release.id, outputs: await outputsOf(reader, release, layers) };
}

/** `layers` are the stacks whose outputs it may see. */
export async function stackContext(reader: Reader, release: Subject, layers: Layer[]): Promise<StackContext> {
  const { environmentId, address } = reader.state;
  // Before the machine a stack sees none, also when it is previewed for a release that has one by now.
  const machines = layers.some(({ scope }) => scope === "machine") ? release.machines : [];
  return {
    ...(await machineContext(reader, release, layers)),
    environmentId,
    address: address?.address.host ?? null,
    machines,
  };
}

/** Among a release's inputs, those that are for cutover and not for the platform. */
const ON_MACHINE = "cutover:machine";

type Inputs = JsonObject & { [ON_MACHINE]?: { ssh: Access; service?: ServiceSpec | undefined } };

/** Today's. Throws "invalid". */
export async function machineInputs({ compute, config }: World, context: MachineContext): Promise<Inputs> {
  const inputs = await compute.machineInputs(context);
  const { ssh, service } = config;
  return ssh ? { ...inputs, [ON_MACHINE]: { ssh, service: await service?.spec(context) } } : inputs;
}

function recordOf({ migrate, stopTimeoutMs, domains, acme, workers }: ServiceSpec): ServiceRecord {
  // Not masked: a secret that is added later, and stands in the URL by chance, must not cost the certificates.
  const issuer = sha256(canonicalJson(acme.directory ?? "")).slice(0, 16);
  return {
    ...{ stage: "created", hasMigration: migrate !== undefined, stopTimeoutMs, digests: {}, obstacle: null },
    ...{ domains, covered: [], issuer, previewCa: null },
    workers: Object.keys(workers).length > 0 ? "stopped" : "none",
  };
}

/** A rebuild is reached from where the runners are now, and not from where they were. */
function withTodaysAccess({ compute, config }: World, inputs: Inputs): Inputs {
  const [own, from] = [inputs[ON_MACHINE], config.ssh?.from];
  if (!own || !from || own.ssh.from.join() === from.join()) return inputs;
  return { ...(compute.withTodaysSsh?.(inputs) ?? inputs), [ON_MACHINE]: { ...own, ssh: { ...own.ssh, from } } };
}

/** A release from before the config had SSH gets it, since that is what closes its doors. */
function withWayIn({ compute, config: { ssh } }: World, inputs: Inputs): Inputs {
  if (!ssh || inputs[ON_MACHINE] || !compute.hasRoomForSsh?.(inputs)) return inputs;
  return { ...(compute.withTodaysSsh?.(inputs) ?? inputs), [ON_MACHINE]: { ssh } };
}

export interface MachinePlan {
  call: ProgramCall;
  builtFrom: BuiltFrom;
  sealed: Sealed["inputs"];
}

/** The machine's program, and the inputs that it is given: today's, unless it is a `rebuild` of a release that ran on others. */
export async function planMachine(
  reader: Reader,
  release: Subject,
  rebuild: Rebuild | null = null,
): Promise<MachinePlan> {
  const { world, signal } = reader;
  const { compute, keyring, config, remote } = world;
  const context = await machineContext(reader, release, layersBefore(config, MACHINE));
  const restores = rebuild?.currentConfig ? undefined : rebuild?.target;
  const own = restores && (await ownInputsOf(reader, restores));
  const inputs: Inputs =
    restores && own
      ? withWayIn(world, withTodaysAccess(world, carryOver(reader, restores, own, context)))
      : await machineInputs(world, context);
  const { [ON_MACHINE]: { ssh, service } = {}, ...forPlatform } = inputs;
  for (const message of compute.doubts?.(forPlatform) ?? []) world.emit({ type: "warning", message });
  const closed = doorsToClose(reader, release, { inputs: forPlatform, hasSsh: ssh !== undefined }, rebuild !== null);
  const deferred = closed?.includes("groups") ? await compute.deferToOwnGroups?.(forPlatform, signal) : undefined;
  Object.assign(forPlatform, deferred?.inputs);
  if (deferred?.left.length && !release.fingerprint) {
    const message = `Your own security groups decide who reaches port ${deferred.left.join(" and ")}, so they must admit this runner's checks.`;
    world.emit({ type: "info", message });
  }
  if (ssh)
    forPlatform.userData = await remote.userData(
      release.id,
      { ...ssh, closed },
      forPlatform.userData as string | undefined,
      signal,
    );
  const { environmentId, address } = reader.state;
  return {
    call: compute.releaseProgram({
      environmentId,
      context,
      inputs: forPlatform,
      closed,
      hasSsh: ssh !== undefined,
      address: address?.address,
    }),
    builtFrom: {
      ssh: ssh && { user: ssh.user, hostKeys: {} },
      service: service && recordOf(service),
      closedDoors: closed,
      fingerprint: await keyring.digest(canonicalJson(inputs)),
      blueprint: (await keyring.digest(blueprintOf(inputs, context))).slice(0, 16),
      hasOwnInputs: own ? true : undefined,
    },
    sealed: { inputs, outputs: context.outputs },
  };
}

/** What the open run's green was built to run, which a config that has been edited since may no longer say. */
export async function serviceOf(reader: Reader, green: Release): Promise<ServiceSpec> {
  let sealed = await unseal(reader, green.id, "inputs");
  if (sealed instanceof CutoverError) {
    const plan = sealed.transient ? null : await planMachine(reader, green, rebuildIn(runOf(reader.state)));
    if (plan?.builtFrom.fingerprint !== green.fingerprint) throw sealed;
    ({ sealed } = plan);
  }
  return certain((sealed.inputs as Inputs)[ON_MACHINE]?.service, `service for ${green.id}`);
}

/** What an earlier release ran, if that can still be read. */
export async function sealedService(reader: Reader, { id }: Pick<Release, "id">): Promise<ServiceSpec | undefined> {
  const sealed = await unseal(reader, id, "inputs");
  return sealed instanceof CutoverError ? undefined : (sealed.inputs as Inputs)[ON_MACHINE]?.service;
}

export async function planLayer(
  reader: Reader,
  release: Subject,
  layer: Layer,
  rebuild: Rebuild | null = null,
): Promise<Pick<MachinePlan, "call"> & Partial<MachinePlan>> {
  if (layer.scope === "machine") return planMachine(reader, release, rebuild);
  const context = await stackContext(reader, release, layersBefore(reader.world.config, layer.name));
  const call = { program: "user", args: { name: layer.name, context: { ...context } } };
  const project = projectOf(layer);
  return { call: project ? { ...call, project: () => project.run(programKey(layer.name), call.args.context) } : call };
}

/** A shorter output, such as a port, may stand in the inputs by chance. */
const SHORTEST_TRACED_OUTPUT = 8;

type Origin = Pick<MachineContext, "release" | "outputs">;

function textsIn(value: unknown, path: string): [path: string, text: string][] {
  if (typeof value === "string" || typeof value === "number") return [[path, String(value)]];
  if (typeof value !== "object" || value === null) return [];
  return Object.entries(value).flatMap(([key, inner]) => textsIn(inner, `${path}.${key}`));
}

/** What inputs may hold that belongs to one release alone: its id, and the outputs of stacks. */
function particulars({ release, outputs }: Origin): Map<string, string> {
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

/** The inputs as text that is the same for any two releases that would come out alike. */
function blueprintOf(inputs: JsonObject, origin: Origin): string {
  const places = new Map([...particulars(origin)].map(([path, text]) => [text, `<${path}>`]));
  return withoutCredentials(canonicalJson(replaceIn(inputs, places)));
}

/** What a rollback rebuilds `target` from: its sealed inputs, or null if today's differ only in their secrets. */
export async function ownInputsOf(reader: Reader, target: PastRelease): Promise<Sealed["inputs"] | null> {
  const { config, emit } = reader.world;
  const sealed = await unseal(reader, target.id, "inputs");
  if (sealed instanceof CutoverError) {
    if (sealed.transient || sealed.outcome === "invalid") throw sealed;
    const message = `${label(target)} is rebuilt from today's config, which may differ from the machine inputs that it ran on. ${sealed.message}`;
    emit({ type: "warning", message });
    return null;
  }
  const { app, environment } = config;
  const version = certain(target.version, `version for ${target.id}`);
  const today = await machineInputs(reader.world, {
    app,
    environment,
    version,
    release: target.id,
    outputs: sealed.outputs,
  }).catch(() => null);
  const isAlike =
    today && withoutCredentials(canonicalJson(today)) === withoutCredentials(canonicalJson(sealed.inputs));
  return isAlike ? null : sealed;
}

/** The old release and its stacks are gone, so whatever names them has to name the new ones. */
function carryOver({ world }: Reader, target: PastRelease, own: Sealed["inputs"], to: Origin): JsonObject {
  const now = particulars(to);
  const replacements = new Map<string, string>();
  const text = JSON.stringify(own.inputs);
  for (const [path, old] of particulars({ release: target.id, outputs: own.outputs })) {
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

/** Whether today's config gives the release the machine inputs that it was built with. Throws if it gives none. */
export async function hasSameInputs(reader: Reader, release: Release): Promise<boolean> {
  return (
    release.fingerprint === null || (await planMachine(reader, release)).builtFrom.fingerprint === release.fingerprint
  );
}
