import { getEventListeners } from "node:events";
import { jest } from "@jest/globals";
import { TimeLimitError, withinTimeLimit } from "../../src/system/deadline.js";

afterEach(() => jest.restoreAllMocks());

test("a time limit follows a long-lived signal, and leaves nothing on it", async () => {
  const limited = (outer, work) => withinTimeLimit(60_000, outer, work);
  const any = jest.spyOn(AbortSignal, "any");
  const outer = new AbortController();
  await limited(outer.signal, async () => "done");
  await limited(outer.signal, () => Promise.reject(new Error("failed"))).catch(() => undefined);
  expect([getEventListeners(outer.signal, "abort"), any.mock.calls]).toEqual([[], []]);

  const reason = new Error("stop");
  const waiting = limited(outer.signal, () => new Promise(() => {}));
  outer.abort(reason);
  await expect(waiting).rejects.toBe(reason);
});

test("a signal that has already fired gives its reason, and the work is not started", async () => {
  const work = jest.fn();
  await expect(withinTimeLimit(60_000, AbortSignal.abort("why"), work)).rejects.toBe("why");
  expect(work).not.toHaveBeenCalled();
});

test("work that returns because it was told to stop has not succeeded", async () => {
  const outer = new AbortController();
  const untilStopped = (signal) => new Promise((resolve) => signal.addEventListener("abort", resolve));
  const stopped = withinTimeLimit(60_000, outer.signal, untilStopped);
  await expect(withinTimeLimit(5, null, untilStopped)).rejects.toBeInstanceOf(TimeLimitError);
  outer.abort("why");
  await expect(stopped).rejects.toBe("why");
});

test("work that blocks the thread past the limit, and then succeeds, has succeeded", async () => {
  const blocking = async () => {
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 100);
    return await Promise.resolve("done");
  };
  expect(await withinTimeLimit(50, null, blocking)).toBe("done");
});
