// A platform made of the user's own Pulumi programs. The switch is an `up` of the address stack.
import { resolveInputs } from "../../config/inputs.js";
import type { ProgramCall } from "../../contracts/engine.js";
import { codeOf, messageOf } from "../../contracts/errors.js";
import type { JsonObject } from "../../contracts/json.js";
import type { AddressRequest, MoveAnswer, MoveRequest, Platform, PlatformContext } from "../../contracts/platform.js";
import { ADDRESS, checkAnswer } from "./answers.js";
import { lookups } from "./lookups.js";
import { machineFields, type ParsedCustomOptions } from "./options.js";

/** After these, a provider's request may still be on its way. */
const CUT_OFF = ["engine-timeout", "engine-crashed", "engine-closed"];

export function openCustom(options: ParsedCustomOptions, context: PlatformContext): Platform {
  const { app, environment, engine, upTimeoutMs } = context;

  function addressProgram({ environmentId, target }: AddressRequest): ProgramCall {
    return {
      program: "custom/address",
      args: {
        app,
        environment,
        environmentId,
        target: target && { id: target.id, host: target.host, port: target.port },
      },
    };
  }

  async function move(
    { environmentId, address, addressStack, to }: MoveRequest,
    signal: AbortSignal,
  ): Promise<MoveAnswer> {
    try {
      // Without a refresh, going to the target that the state already names would change nothing, whatever the cloud has.
      const call = addressProgram({ environmentId, target: to });
      const { values } = await engine.up(addressStack, call, { refresh: true, timeoutMs: upTimeoutMs, signal });
      const { host, port } = checkAnswer("address", ADDRESS, values.address);
      if (host === address.host && port === address.port) return { outcome: "done" };
      const show = (one: typeof address): string => [one.host, one.port].filter(Boolean).join(":");
      const reason = `The address program changed the address itself, from ${show(address)} to ${show({ host, port })}.`;
      return { outcome: "refused", reason, retryAfterMs: null };
    } catch (error) {
      signal.throwIfAborted();
      const reason = messageOf(error);
      return CUT_OFF.includes(codeOf(error) ?? "")
        ? { outcome: "unknown", reason }
        : { outcome: "refused", reason, retryAfterMs: null };
    }
  }

  return {
    identity: { ...options.identity, kind: "custom" },
    inputsAreComplete: false,
    movesByUp: true,
    readLagMs: options.holder ? options.readLag : 0,
    lateMoveMs: options.lateMove,
    preflight: () => Promise.resolve([]),
    async machineInputs(machineContext) {
      const { inputs = {} } = await resolveInputs(machineFields, options, machineContext);
      return JSON.parse(JSON.stringify(inputs)) as JsonObject;
    },
    addressProgram,
    releaseProgram: ({ environmentId, context: machineContext, inputs }) => ({
      program: "custom/release",
      args: { ...machineContext, environmentId, inputs },
    }),
    move,
    ...lookups(options, context),
  };
}
