// The address of a custom platform. A switch is an `up` of the user's address program.
import type { CustomSettings } from "../../config/platforms/custom.js";
import type { ProgramCall } from "../../contracts/engine.js";
import { hasCode, messageOf, type ErrorCode } from "../../contracts/errors.js";
import type { JsonObject } from "../../contracts/json.js";
import type {
  AddressRequest,
  Machine,
  MoveAnswer,
  PlatformContext,
  RouteRequest,
  Router,
} from "../../contracts/platform.js";
import { heldBy, ONE_MACHINE_AT_A_TIME } from "../common.js";
import { addressRun } from "../projects.js";
import { ADDRESS, checkAnswer, HOLDER } from "./answers.js";
import { lookUp } from "./calls.js";

/** The engine's errors after which a provider's request may still be on its way. */
const CUT_OFF: ErrorCode[] = ["engine-timeout", "engine-crashed", "engine-closed"];

export function customRouter(options: CustomSettings, context: PlatformContext): Router {
  const { app, environment, engine, upTimeoutMs } = context;
  const { holder } = options;

  function addressProgram({ environmentId, target, pool }: AddressRequest): ProgramCall {
    const { address } = options;
    const plain = ({ id, host, port }: Machine): JsonObject => ({ id, host, port });
    const args = {
      ...{ app, environment, environmentId, target: target && plain(target) },
      // The journal has a hash of the call with no target, so that call must never gain a key.
      ...(target && { release: pool?.release ?? null, targets: (pool?.machines ?? [target]).map(plain) }),
    };
    const project =
      typeof address === "function" ? undefined : () => addressRun(address, { targets: [], release: null, ...args });
    return { program: "custom/address", args, project };
  }

  async function route(
    { environmentId, address, addressStack, targets: [pool] }: RouteRequest,
    signal: AbortSignal,
  ): Promise<MoveAnswer> {
    try {
      // Without a refresh, going to the target that the state already names would change nothing, whatever the cloud has.
      const call = addressProgram({ environmentId, target: pool.machines[0], pool });
      const { values } = await engine.up(addressStack, call, { refresh: true, timeoutMs: upTimeoutMs, signal });
      const { host, port } = checkAnswer("address", ADDRESS, values.address);
      if (host === address.host && port === address.port) return { outcome: "done" };
      const show = (one: typeof address): string => [one.host, one.port].filter(Boolean).join(":");
      const reason = `The address program changed the address itself, from ${show(address)} to ${show({ host, port })}.`;
      return { outcome: "refused", reason, retryAfterMs: null };
    } catch (error) {
      signal.throwIfAborted();
      const reason = messageOf(error);
      return hasCode(error, ...CUT_OFF)
        ? { outcome: "unknown", reason }
        : { outcome: "refused", reason, retryAfterMs: null };
    }
  }

  return {
    can: ONE_MACHINE_AT_A_TIME,
    routesByUp: true,
    readLagMs: holder ? options.readLag : 0,
    lateMoveMs: options.lateMove,
    preflight: () => Promise.resolve([]),
    addressProgram,
    route,
    read:
      holder &&
      (async (address, signal) =>
        heldBy(await lookUp(context, "holder", HOLDER, signal, (call) => holder({ ...call, address })))),
  };
}
