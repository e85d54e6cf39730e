import { customKeys } from "../../src/config/platforms/custom.js";
import { ADDRESS, checkAnswer, MACHINES } from "../../src/platforms/custom/answers.js";
import { parseConfig } from "../../src/config/fields.js";
import { CutoverError } from "../../src/contracts/errors.js";
import { openPlatform } from "../../src/platforms/registry.js";
import { oneMachineAtATime } from "../support/one-machine.js";

const signal = new AbortController().signal;
const address = { host: "203.0.113.7" };

function open(options = {}, up?) {
  const parsed = parseConfig(customKeys, { release() {}, address() {}, ...options });
  const context = { app: "shop", environment: "test", engine: { up }, upTimeoutMs: 1000 };
  return openPlatform({ kind: "custom", options: parsed }, context).then(oneMachineAtATime);
}

describe("a move", () => {
  const request = { environmentId: "e1", address, addressStack: "address", to: { id: "m1", host: null } };
  const move = async (up, given = signal) => (await open({}, up)).move(request, given);
  const failing = (code) => () => Promise.reject(new CutoverError(code, "it went wrong"));

  test("refreshes the address stack, and is refused if the address itself changed", async () => {
    const calls = [];
    const giving =
      (host) =>
      async (...call) => (calls.push(call), { values: { address: { host } } });
    expect(await move(giving(address.host))).toEqual({ outcome: "done" });
    expect(calls).toMatchObject([["address", { args: { target: { id: "m1" } } }, { refresh: true }]]);
    expect(await move(giving("203.0.113.8"))).toMatchObject({
      outcome: "refused",
      reason: expect.stringContaining("to 203.0.113.8"),
    });
  });

  test("is refused when its up failed, unknown when that was cut off, and throws only when aborted", async () => {
    expect(await move(failing("engine-failed"))).toEqual({
      outcome: "refused",
      reason: "it went wrong",
      retryAfterMs: null,
    });
    expect(await move(failing("engine-timeout"))).toMatchObject({ outcome: "unknown" });
    expect(await move(failing("engine-crashed"))).toMatchObject({ outcome: "unknown" });
    await expect(move(failing("engine-failed"), AbortSignal.abort(new Error("stop")))).rejects.toThrow("stop");
  });
});

test.each([
  [MACHINES, undefined, "result is required"],
  [MACHINES, [], "at least one machine"],
  [MACHINES, { id: 7, host: null }, "result.id must be a string"],
  [MACHINES, { id: "m1", hots: "a" }, 'Did you mean "host"?'],
  [ADDRESS, "203.0.113.7", "must be an object"],
  [ADDRESS, { host: "http://203.0.113.7" }, "with no scheme and no port"],
])("a program's unusable result is refused with the cause (%#)", (answer, value, cause) => {
  expect(() => checkAnswer("release", answer, value)).toThrow(cause);
});

test("a lookup is tried again when it throws, and no answer is never taken for no holder", async () => {
  let tries = 0;
  const flaky = await open({ holder: () => (++tries < 3 ? Promise.reject(new Error("503")) : "m1") });
  expect(await flaky.holder(address, signal)).toBe("m1");
  const broken = await open({ holder: () => Promise.reject(new Error("403")) });
  await expect(broken.holder(address, signal)).rejects.toThrow("platform.holder threw: 403");
  await expect(broken.holder(address, signal)).rejects.toMatchObject({ transient: true });
  await expect((await open({ holder() {} })).holder(address, signal)).rejects.toMatchObject({ code: "custom-result" });
});

test("inputs must be JSON, and a machine cannot be removed without a way to check its tags", async () => {
  const context = { app: "shop", environment: "test", version: "v1", release: "r1", outputs: {} };
  const platform = await open({ inputs: () => ({ at: new Date() }) });
  await expect(platform.machineInputs(context)).rejects.toThrow("inputs must be an object of plain JSON values");
  expect(() => open({ removeMachine() {} })).toThrow("removeMachine needs findMachines");
});
