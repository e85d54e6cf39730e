import { once } from "node:events";
import { readdirSync } from "node:fs";
import http from "node:http";
import { connect, createServer } from "node:net";
import { text } from "node:stream/consumers";
import { openConnections } from "../../src/platforms/local/machines.js";
import { get } from "../support/load.js";
import { createHost, environmentId, openSite, signal } from "../support/local-host.js";
import { until } from "../support/until.js";

async function serving(version: string, options = {}) {
  const host = await createHost();
  const site = await openSite(host, options);
  await site.createAddress();
  const machine = await site.boot(version);
  expect(await site.move(machine)).toEqual({ outcome: "done" });
  return { host, site, machine };
}

const connections = (host, { id }) => openConnections({ app: "shop", environment: "test", port: host.port }, id);

async function killForwarder(host) {
  process.kill(host.forwarder(), "SIGKILL");
  await until("the forwarder is dead", () => host.forwarder() === null);
}

test("new connections go to green at once, and a request in flight finishes on blue even as blue is removed", async () => {
  const { host, site, machine: blue } = await serving("v1-abrupt");
  const green = await site.boot("v2");
  const socket = connect(host.port, "127.0.0.1");
  socket.write("GET /?ms=300 HTTP/1.0\r\n");
  await until("the connection reaches blue", () => connections(host, blue));

  await site.move(green);
  expect([await site.holder(), await host.serving()]).toEqual([green.id, "v2"]);
  socket.write("\r\n");
  const [reply] = await Promise.all([text(socket), site.remove(blue)]);
  expect(reply).toMatch(/^HTTP\/1.1 200.*\r\n\r\nv1-abrupt$/s);
  expect(host.machines().map(({ id }) => id)).toEqual([green.id]);
});

test("a connection that is kept alive follows each move, between two requests", async () => {
  const { host, site, machine: blue } = await serving("v1");
  const green = await site.boot("v2");
  const agent = new http.Agent({ keepAlive: true, maxSockets: 1 });
  const sockets = new Set();
  agent.on("free", (socket) => sockets.add(socket));
  const ask = async (path = "/") => text((await once(http.get(host.url + path, { agent }), "response"))[0]);

  const answers = [await ask()];
  await site.move(green);
  answers.push(await ask());
  await until("blue has no connection left", async () => (await connections(host, blue)) === 0);
  await site.move(blue);
  answers.push(await ask(), await ask());
  agent.destroy();

  expect([answers, sockets.size]).toEqual([["v1", "v2", "v1", "v1"], 1]);
});

test("a half-close is passed on, and a large reply still comes back whole", async () => {
  const echoAtEnd = `require("net").createServer({ allowHalfOpen: true }, (socket) => {
    const chunks = [];
    socket.on("error", () => {}).on("data", (chunk) => chunks.push(chunk)).on("end", () => socket.end(Buffer.concat(chunks)));
  }).listen(process.env.PORT, "127.0.0.1", () => console.log("listening"))`;
  const host = await createHost();
  const site = await openSite(host, { command: ["node", "-e", echoAtEnd] });
  const machine = await site.create("v1");
  await until("it listens", () => site.platform.logs(machine.id));
  await site.move(machine);

  const sent = "0123456789".repeat(500_000);
  expect((await text(connect(host.port, "127.0.0.1").end(sent))) === sent).toBe(true);
});

test("a client that resets its connection leaves none open, and the forwarder goes on", async () => {
  const { host, machine } = await serving("v1");
  const socket = connect(host.port, "127.0.0.1");
  await until("the connection is forwarded", () => connections(host, machine));
  socket.resetAndDestroy();

  await until("the connection is closed", async () => (await connections(host, machine)) === 0);
  expect(await host.serving()).toBe("v1");
});

test("a dead machine is still the holder, a removed one is not, and the address cannot move to it", async () => {
  const { host, site, machine } = await serving("v1");
  await expect(get(`${host.url}/exit`)).rejects.toThrow();
  await until("it stops", async () => (await site.locate(machine)).reason === "exited with code 9");
  await expect(host.serving()).rejects.toThrow();
  expect(await site.holder()).toBe(machine.id);

  await site.remove(machine);
  expect(await site.holder()).toBeNull();
  expect(await site.move(machine)).toMatchObject({ outcome: "refused", retryAfterMs: null });
});

test("a forwarder that died has no holder, and a move starts it again unless its port was taken meanwhile", async () => {
  const { host, site, machine } = await serving("v1");
  await killForwarder(host);
  expect([await site.holder(), await site.platform.findAddress(signal)]).toEqual([null, null]);

  const squatter = createServer().listen(host.port, "127.0.0.1");
  await once(squatter, "listening");
  const refusal = await site.move(machine).finally(() => once(squatter.close(), "close"));
  expect(refusal).toMatchObject({ outcome: "refused", reason: expect.stringContaining("taken by another program") });
  expect(await site.holder()).toBeNull();

  expect(await site.move(machine)).toEqual({ outcome: "done" });
  expect([await site.holder(), await host.serving()]).toEqual([machine.id, "v1"]);
});

test("preflight names the cutover environment that has the port, and accepts our own forwarder", async () => {
  const { host, site } = await serving("v1");
  expect(await site.platform.preflight(site.address, signal)).toEqual([]);

  const other = await openSite(host, { app: "blog" });
  await expect(other.platform.preflight(null, signal)).rejects.toMatchObject({
    code: "port-taken",
    message: `Port ${host.port} on 127.0.0.1 is taken by the cutover environment "test" of the app "shop".`,
  });
  expect(await other.platform.findAddress(signal)).toBeNull();
});

test("a new store takes over the running forwarder with its holder, and the old store can no longer end it", async () => {
  const { host, site, machine } = await serving("v1");
  const forwarder = host.forwarder();
  expect(await site.platform.findAddress(signal)).toEqual(site.address);

  await site.createAddress("e2");
  await site.platform.removeAddress(site.address, environmentId, signal);
  expect([host.forwarder(), await site.holder(), await host.serving()]).toEqual([forwarder, machine.id, "v1"]);
});

test("an address that a cut-off create left is listed as ours, and removing it leaves nothing behind", async () => {
  const host = await createHost();
  const site = await openSite(host);
  await Promise.all([site.createAddress(), site.createAddress()]);
  await expect(host.serving()).rejects.toThrow();
  expect(await site.platform.idleAddresses(environmentId, signal)).toEqual([{ ...site.address, ours: true }]);
  expect(await site.platform.idleAddresses("e2", signal)).toEqual([{ ...site.address, ours: false }]);

  await site.platform.removeAddress(site.address, environmentId, signal);
  expect(host.processes()).toEqual([]);
  expect(readdirSync(host.localDirectory, { recursive: true })).toEqual([`cutover-${process.geteuid()}`]);
});

test("SIGTERM to the supervisor ends the app, and a machine with no process left bars no new store", async () => {
  const { host, site, machine } = await serving("v1");
  const { pid } = host.machines()[0];
  for (const own of host.processes().filter((other) => other !== pid)) process.kill(own, "SIGTERM");
  await until("every process ends", () => host.processes().length === 0);

  expect(await site.platform.findMachines(signal)).toEqual([]);
  expect(await site.locate(machine)).toMatchObject({ state: "stopped" });
  await site.createAddress("e2");
  expect(await site.holder()).toBeNull();
  await site.platform.removeAddress(site.address, "e2", signal);
  expect(host.machines()).toEqual([]);
});
