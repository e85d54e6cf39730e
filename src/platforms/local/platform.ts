import { resolveInputs } from "../../config/inputs.js";
import type { MachineContext } from "../../contracts/config.js";
import { CutoverError, invalid, messageOf } from "../../contracts/errors.js";
import type { Address, Platform, PlatformContext } from "../../contracts/platform.js";
import { containsSecret, knownSecrets } from "../../system/secrets.js";
import { addressRecords, holderOf, isForwarding, moveAddress, removeAddress, requirePort } from "./address.js";
import type { Launch, MachineRequest } from "./create-machine.js";
import { inheritedEnvironment } from "./inherited-environment.js";
import { lastLines } from "./machine-log.js";
import { findMachines, locateMachine, machineRecords } from "./machines.js";
import { machineFields, type ParsedLocalOptions } from "./options.js";
import { LOOPBACK } from "./ports.js";
import type { Site } from "./records.js";
import { removeMachine } from "./remove-machine.js";

type LocalInputs = Pick<Launch, "command" | "env">;

async function machineInputs(options: ParsedLocalOptions, context: MachineContext): Promise<LocalInputs> {
  const { command, env = {} } = await resolveInputs(machineFields, options, context);
  if (command.some(containsSecret)) {
    const message = `environments.${context.environment}.platform.command holds a secret, which \`ps\` would show to every user.`;
    throw invalid("invalid-input", message, "Pass it in `env` instead.");
  }
  const set = Object.entries(env).filter((entry): entry is [string, string] => entry[1] !== undefined);
  return { command, env: Object.fromEntries(set) };
}

/** What to mask in a machine's output: nothing, unless it is given a secret in some spelling. */
function secretsIn(env: Record<string, string>): string[] {
  const given = Object.values({ ...inheritedEnvironment(), ...env }).join("\0");
  return containsSecret(given) ? knownSecrets() : [];
}

/** Reads are synchronous, but their failures must arrive as rejections. */
function later<T>(read: () => T): Promise<T> {
  return Promise.resolve().then(read);
}

export function openLocal(options: ParsedLocalOptions, { app, environment, directory }: PlatformContext): Platform {
  const site: Site = { app, environment, port: options.port };
  const address: Address = { host: LOOPBACK, port: site.port };
  return {
    identity: { kind: "local", port: String(site.port) },
    inputsAreComplete: true,
    readLagMs: 0,
    // A forwarder that a killed move was starting.
    lateMoveMs: 2000,

    preflight: (_address, signal) => requirePort(site, signal).then(() => []),
    machineInputs: (context) => machineInputs(options, context),
    addressProgram: ({ environmentId }) => ({ program: "local/address", args: { site, environmentId } }),
    releaseProgram({ environmentId, context: { release, version }, inputs }) {
      const { command, env } = inputs as LocalInputs;
      const launch: Launch = { directory, command, env, secrets: secretsIn(env) };
      return {
        program: "local/release",
        args: { site, environmentId, release, version, launch } satisfies MachineRequest,
      };
    },

    async move({ environmentId, to }, signal) {
      signal.throwIfAborted();
      try {
        await moveAddress(site, environmentId, to.id, signal);
        return { outcome: "done" };
      } catch (error) {
        signal.throwIfAborted();
        const hint = error instanceof CutoverError ? error.hint : null;
        return { outcome: "refused", reason: [messageOf(error), hint].filter(Boolean).join(" "), retryAfterMs: null };
      }
    },
    holder: () => later(() => holderOf(site)),
    locate: async (id, _address, signal) => locateMachine(machineRecords(site, id), signal),
    logs: async (id) => lastLines(machineRecords(site, id).folder),

    findMachines: () => later(() => findMachines(site)),
    removeMachine: (machine, signal) => removeMachine(site, machine, signal),

    findAddress: () => later(() => (isForwarding(site) ? address : null)),
    idleAddresses: (environmentId) =>
      later(() => {
        const tags = addressRecords(site).read("address");
        return tags && holderOf(site) === null ? [{ ...address, ours: tags.environmentId === environmentId }] : [];
      }),
    removeAddress: (_address, environmentId) => removeAddress(site, environmentId),
  };
}
