import { getEventListeners } from "node:events";
import { jest } from "@jest/globals";
import { withinTimeLimit as withinCloudLimit } from "../../src/platforms/cloud/calls.js";
import { following, withinTimeLimit } from "../../src/system/time-limit.js";

afterEach(() => jest.restoreAllMocks());

test.each([
  ["a time limit", (outer, work) => withinTimeLimit(60_000, outer, work)],
  ["a call to a cloud", (outer, work) => withinCloudLimit(work, outer)],
])("%s follows a long-lived signal, and leaves nothing on it", async (_, limited) => {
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

test("following a signal that has already fired gives its reason", async () => {
  const sources = [new AbortController().signal, AbortSignal.abort("why")];
  expect(await following(sources, async ({ signal }) => signal.reason)).toBe("why");
});
