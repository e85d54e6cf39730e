// Machines as processes on this host. Pulumi creates them through local-plugin.main.ts.
import { resolveInputs } from "../../config/platforms/inputs.js";
import { processFields, type LocalSettings } from "../../config/platforms/local.js";
import type { MachineContext } from "../../contracts/config.js";
import { invalid } from "../../contracts/errors.js";
import type { Compute, PlatformContext } from "../../contracts/platform.js";
import { containsSecret, knownSecrets, revealsSecret } from "../../system/secrets.js";
import { countInput, locateEach, type CountInput } from "../common.js";
import { inheritedEnvironment } from "./host.js";
import { lastLines } from "./machine-log.js";
import { findMachines, locateMachine, OWN_PORT, removeMachine, type Launch, type MachineRequest } from "./machines.js";
import { machineRecords, type Site } from "./records.js";

type LocalInputs = Pick<Launch, "command" | "env" | "stop"> & CountInput;

async function machineInputs(settings: LocalSettings, context: MachineContext): Promise<LocalInputs> {
  const withPort = { ...context, port: OWN_PORT };
  const { command, env = {} } = await resolveInputs(processFields, settings, withPort);
  if (command.some(containsSecret)) {
    const message = `environments.${context.environment}.platform.command holds a secret, which \`ps\` would show to every user.`;
    throw invalid("invalid-input", message, "Pass it in `env` instead.");
  }
  const set = Object.entries(env).filter((entry): entry is [string, string] => entry[1] !== undefined);
  const { stopSignal: signal, stopTimeout: timeoutMs } = settings;
  const stop = { ...(signal && { signal }), ...(timeoutMs !== undefined && { timeoutMs }) };
  return {
    command,
    env: Object.fromEntries(set),
    ...(Object.keys(stop).length > 0 && { stop }),
    ...countInput(settings),
  };
}

/** The secrets to mask in a machine's output. There are none unless the machine is given a secret, plain or encoded. */
function secretsIn(env: Record<string, string>): string[] {
  const given = Object.values({ ...inheritedEnvironment(), ...env }).join("\0");
  return revealsSecret(given) ? knownSecrets() : [];
}

export function processCompute(site: Site, settings: LocalSettings, { directory }: PlatformContext): Compute {
  return {
    inputsAreComplete: true,
    count: settings.count,
    machineInputs: (context) => machineInputs(settings, context),
    async variables(context) {
      const withPort = { ...context, port: OWN_PORT };
      return (await resolveInputs(processFields, settings, withPort)).env ?? {};
    },
    releaseProgram({ environmentId, context: { release, version }, inputs }) {
      const { command, env, stop, count } = inputs as LocalInputs;
      const launch: Launch = { directory, command, env, stop, secrets: secretsIn(env) };
      return {
        program: "local/release",
        args: { site, environmentId, release, version, launch, count } satisfies MachineRequest & CountInput,
      };
    },
    locate: (ids, _address, signal) => locateEach(ids, (id) => locateMachine(machineRecords(site, id), signal)),
    logs: async (id) => lastLines(machineRecords(site, id).folder),
    findMachines: () => Promise.resolve(site).then(findMachines),
    removeMachine: (machine, signal) => removeMachine(site, machine, signal),
  };
}
