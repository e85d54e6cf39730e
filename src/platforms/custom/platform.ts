// A platform made of the user's own Pulumi programs and lookups. The switch is an `up` of the address stack.
import pRetry from "p-retry";
import { releaseFields, type CustomCall, type CustomSettings } from "../../config/platforms/custom.js";
import { resolveInputs } from "../../config/platforms/inputs.js";
import type { ProgramCall } from "../../contracts/engine.js";
import { codeOf, CutoverError, messageOf } from "../../contracts/errors.js";
import type { JsonObject } from "../../contracts/json.js";
import type { AddressRequest, Machine, MoveAnswer, MoveRequest } from "../../contracts/platform.js";
import type { Platform, PlatformContext, TaggedMachine } from "../../contracts/platform.js";
import { systemClock } from "../../system/clock.js";
import { TimeLimitError, withinTimeLimit } from "../../system/deadline.js";
import { formatDuration } from "../../system/durations.js";
import { mask } from "../../system/secrets.js";
import { requireSameTags } from "../cloud.js";
import { addressRun, releaseRun } from "../projects.js";
import { ADDRESS, checkAnswer, HOLDER, LOGS, STATUS, TAGGED, type Answer } from "./answers.js";

const READ_LIMIT_MS = 60_000;
const REMOVE_LIMIT_MS = 5 * 60_000;
const POLL_MS = 500;
/** The engine's errors after which a provider's request may still be on its way. */
const CUT_OFF = ["engine-timeout", "engine-crashed", "engine-closed"];

type Lookups = Pick<Platform, "holder" | "locate" | "logs" | "findMachines" | "removeMachine">;

async function callUser<T>(
  option: string,
  limitMs: number,
  outer: AbortSignal | null,
  work: (signal: AbortSignal) => Promise<T>,
): Promise<T> {
  try {
    return await withinTimeLimit(limitMs, outer, work);
  } catch (error) {
    outer?.throwIfAborted();
    if (error instanceof CutoverError) throw error;
    const what =
      error instanceof TimeLimitError
        ? `did not finish within ${formatDuration(limitMs)}.`
        : `threw: ${messageOf(error)}`;
    throw new CutoverError("custom-failed", mask(`platform.${option} ${what}`), {
      hint: "Check that function and the credentials that it uses, and run the command again.",
      // Nothing tells a passing fault of the user's cloud from a lasting one, and only the first is safe to assume.
      transient: true,
      cause: error,
    });
  }
}

/** The user's optional functions, each with a time limit, retries and a check of its answer. */
function lookups(options: CustomSettings, { app, environment }: PlatformContext): Lookups {
  const { holder, locate, logs, findMachines, removeMachine } = options;

  async function read<T>(
    option: string,
    answer: Answer<T>,
    outer: AbortSignal | null,
    ask: (call: CustomCall) => unknown,
  ): Promise<T> {
    const value = await callUser(option, READ_LIMIT_MS, outer, (signal) =>
      pRetry(() => ask({ app, environment, signal }), { retries: 2, minTimeout: 250, signal }),
    );
    return checkAnswer(option, answer, value);
  }

  const find = findMachines && ((signal: AbortSignal) => read("findMachines", TAGGED, signal, findMachines));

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
    holder: holder && ((address, signal) => read("holder", HOLDER, signal, (call) => holder({ ...call, address }))),
    locate: locate && ((id, _address, signal) => read("locate", STATUS, signal, (call) => locate({ ...call, id }))),
    logs: logs && (async (id) => mask(await read("logs", LOGS, null, (call) => logs({ ...call, id })))),
    findMachines: find,
    removeMachine:
      removeMachine &&
      ((machine, outer) => callUser("removeMachine", REMOVE_LIMIT_MS, outer, (signal) => remove(machine, signal))),
  };
}

export function customPlatform(options: CustomSettings, context: PlatformContext): Platform {
  const { app, environment, engine, upTimeoutMs } = context;

  function addressProgram({ environmentId, target, pool }: AddressRequest): ProgramCall {
    const { address } = options;
    const plain = ({ id, host, port }: Machine): JsonObject => ({ id, host, port });
    const args = {
      ...{ app, environment, environmentId, target: target && plain(target) },
      // Left out with no target, since the journal has a hash of that call.
      ...(target && { release: pool?.release ?? null, targets: (pool?.machines ?? [target]).map(plain) }),
    };
    const project =
      typeof address === "function" ? undefined : () => addressRun(address, { targets: [], release: null, ...args });
    return { program: "custom/address", args, project };
  }

  async function move(
    { environmentId, address, addressStack, to, pool }: MoveRequest,
    signal: AbortSignal,
  ): Promise<MoveAnswer> {
    try {
      // Without a refresh, going to the target that the state already names would change nothing, whatever the cloud has.
      const call = addressProgram({ environmentId, target: to, pool });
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
      const { inputs = {} } = await resolveInputs(releaseFields, options, machineContext);
      return JSON.parse(JSON.stringify(inputs)) as JsonObject;
    },
    addressProgram,
    releaseProgram({ environmentId, context: machineContext, inputs }) {
      const { release } = options;
      const args = { ...machineContext, environmentId, inputs };
      const project = typeof release === "function" ? undefined : () => releaseRun("release", release, args);
      return { program: "custom/release", args, project };
    },
    move,
    ...lookups(options, context),
  };
}
