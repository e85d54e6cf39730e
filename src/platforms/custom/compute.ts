// The machines of a custom platform: the user's release program, and their optional lookups.
import { releaseFields, type CustomSettings } from "../../config/platforms/custom.js";
import { resolveInputs } from "../../config/platforms/inputs.js";
import type { JsonObject } from "../../contracts/json.js";
import type { Compute, PlatformContext, TaggedMachine } from "../../contracts/platform.js";
import { systemClock } from "../../system/clock.js";
import { mask } from "../../system/secrets.js";
import { requireSameTags } from "../cloud.js";
import { locateEach } from "../common.js";
import { releaseRun } from "../projects.js";
import { LOGS, STATUS, TAGGED } from "./answers.js";
import { callUser, lookUp } from "./calls.js";

const REMOVE_LIMIT_MS = 5 * 60_000;
const POLL_MS = 500;

export function customCompute(options: CustomSettings, context: PlatformContext): Compute {
  const { app, environment } = context;
  const { locate, logs, findMachines, removeMachine } = options;
  const find = findMachines && ((signal: AbortSignal) => lookUp(context, "findMachines", TAGGED, signal, findMachines));

  async function remove(machine: TaggedMachine, signal: AbortSignal): Promise<void> {
    const look = async (): Promise<TaggedMachine | undefined> =>
      (await find?.(signal))?.find(({ id }) => id === machine.id);
    const found = await look();
    if (!found) return;
    requireSameTags(machine, found);
    await removeMachine?.({ app, environment, machine: found, signal });
    while (await look()) await systemClock.sleep(POLL_MS, signal);
  }

  return {
    inputsAreComplete: false,
    async machineInputs(machineContext) {
      const { inputs = {} } = await resolveInputs(releaseFields, options, machineContext);
      return JSON.parse(JSON.stringify(inputs)) as JsonObject;
    },
    releaseProgram({ environmentId, context: machineContext, inputs }) {
      const { release } = options;
      const args = { ...machineContext, environmentId, inputs };
      const project = typeof release === "function" ? undefined : () => releaseRun("release", release, args);
      return { program: "custom/release", args, project };
    },
    locate:
      locate &&
      ((ids, _address, signal) =>
        locateEach(ids, (id) => lookUp(context, "locate", STATUS, signal, (call) => locate({ ...call, id })))),
    logs: logs && (async (id) => mask(await lookUp(context, "logs", LOGS, null, (call) => logs({ ...call, id })))),
    findMachines: find,
    removeMachine:
      removeMachine &&
      ((machine, outer) => callUser("removeMachine", REMOVE_LIMIT_MS, outer, (signal) => remove(machine, signal))),
  };
}
