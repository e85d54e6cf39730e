// Works out what a spare is built from, and whether it is the machine that a release would get.
import type { MachineContext } from "../../contracts/config.js";
import type { ProgramCall } from "../../contracts/engine.js";
import { invalid, noSpare } from "../../contracts/errors.js";
import type { JsonObject } from "../../contracts/json.js";
import type { ReleaseRequest } from "../../contracts/platform.js";
import { requestFor } from "../machines/inputs.js";
import { outputsOf, type Subject } from "../machines/stack-context.js";
import type { BuiltFrom } from "../model/entries.js";
import { canonicalJson, layersBefore } from "../model/layout.js";
import { whyNoSpare } from "../model/spare.js";
import { MACHINE } from "../model/state.js";
import type { Reader, World } from "../world.js";

/** Throws "no-spare" if the config needs the version before a machine is created. It calls none of its functions. */
export function assertSparePossible({ config, compute }: World): void {
  const reason = whyNoSpare(config);
  if (reason) throw noSpare(reason);
  if (!compute.inputsAreComplete)
    throw noSpare("`platform.program` is given the version, so its machines may depend on it.");
}

/** What the config's functions are given for a spare. One that reads the version throws "no-spare". */
export async function contextWithoutVersion(reader: Reader, spare: Subject): Promise<MachineContext> {
  const { config } = reader.world;
  const layers = layersBefore(config, MACHINE);
  const outputs = await outputsOf(reader, spare, layers);
  const missing = layers.find(({ name }) => !(name in outputs));
  if (missing)
    throw noSpare(`The shared stack "${missing.name}" comes before the machine, and no deploy has made it yet.`);
  return {
    ...{ app: config.app, environment: config.environment, release: spare.id, outputs },
    get version(): never {
      const advice = "Let only `service` depend on it: a spare is made before the version is known.";
      throw invalid("no-spare", `reads the version. ${advice}`);
    },
  };
}

export async function spareInputs(
  reader: Reader,
  spare: Subject,
): Promise<{ context: MachineContext; inputs: JsonObject }> {
  const given = await contextWithoutVersion(reader, spare);
  const { app, environment, release, outputs } = given;
  const inputs = await reader.world.compute.machineInputs(given);
  return { context: { app, environment, release, outputs, version: "" }, inputs };
}

/**
 * A keyed hash of the whole program call, which has the inputs, the boot script and the doors. So a spare that an older
 * cutover made with other defaults does not fit either.
 */
export function shapeOf({ compute, keyring }: World, request: ReleaseRequest): Promise<string> {
  const context = { ...request.context, version: "", outputs: {} };
  return keyring.digest(canonicalJson(compute.releaseProgram({ ...request, context })));
}

export async function planSpare(
  reader: Reader,
  spare: Subject,
): Promise<{ call: ProgramCall; builtFrom: Pick<BuiltFrom, "ssh" | "closedDoors"> & { shape: string } }> {
  const { world } = reader;
  const { ssh } = world.config;
  const request = await requestFor(reader, spare, { ...(await spareInputs(reader, spare)), ssh }, false);
  return {
    call: world.compute.releaseProgram(request),
    builtFrom: {
      ssh: ssh && { user: ssh.user, hostKeys: {} },
      closedDoors: request.closed,
      shape: await shapeOf(world, request),
    },
  };
}
