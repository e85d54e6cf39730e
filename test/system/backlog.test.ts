import { PassThrough } from "node:stream";
import { setImmediate } from "node:timers/promises";
import { roomToPrint } from "../../src/system/stdio.js";

const NEVER_MS = 600_000;

function behind(stream = new PassThrough()) {
  stream.write(Buffer.alloc(2 ** 20));
  return stream;
}

async function isPending(promise: Promise<unknown>) {
  const turns = setImmediate().then(() => setImmediate(true));
  return Promise.race([promise.then(() => false), turns]);
}

test("a reader that is behind is waited for", async () => {
  const stream = behind();
  const room = roomToPrint([stream], NEVER_MS);
  expect(await isPending(room)).toBe(true);
  stream.resume();
  await room;
});

test("a reader that has stopped is waited for once, and again only after it has caught up", async () => {
  const stream = behind();
  await roomToPrint([stream], 1);
  expect(await isPending(roomToPrint([stream], NEVER_MS))).toBe(false);

  while (stream.read() !== null) await setImmediate();
  await roomToPrint([stream], NEVER_MS);
  const room = roomToPrint([behind(stream)], NEVER_MS);
  expect(await isPending(room)).toBe(true);
  stream.resume();
  await room;
});
