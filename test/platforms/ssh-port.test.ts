// Waiting for a new machine's sshd without asking the cloud.
import { once } from "node:events";
import { createServer } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import { outwaitRefusal } from "../../src/remote/ssh-process.js";
import { freePort } from "../support/loopback.js";

const NEVER = new AbortController().signal;

test("a port that refuses is waited for until it opens, and no connection to it is kept", async () => {
  const port = await freePort();
  const waiting = outwaitRefusal("127.0.0.1", port, NEVER);
  expect(await Promise.race([waiting, sleep(150, "waiting")])).toBe("waiting");

  const server = createServer((socket) => socket.resume()).listen(port, "127.0.0.1");
  await Promise.all([waiting, once(server, "connection")]);
  await once(server.close(), "close");
});

test("the wait ends by itself, so that the cloud is asked whether the machine still runs", async () => {
  await expect(outwaitRefusal("127.0.0.1", await freePort(), NEVER)).resolves.toBeUndefined();
});

test("a request to stop ends the wait", async () => {
  const stop = new AbortController();
  const waiting = outwaitRefusal("127.0.0.1", await freePort(), stop.signal);
  await sleep(20);
  stop.abort(new Error("Stopped."));

  await expect(waiting).rejects.toThrow("Stopped.");
});
