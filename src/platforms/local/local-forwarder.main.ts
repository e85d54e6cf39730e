// The address: passes each TCP connection to the machine that was the target when it arrived.
import { once } from "node:events";
import { connect, createServer, type AddressInfo, type Socket } from "node:net";
import { json } from "node:stream/consumers";
import type { RequestQuery } from "../../contracts/analysis.js";
import { codeOf, messageOf } from "../../contracts/errors.js";
import { identifyProcess } from "../../system/processes.js";
import { targetOf, type Target } from "./forwarder.js";
import { answerParent, LOOPBACK, receiveOrders, STARTED } from "./host.js";
import { countRequests, RequestLog } from "./http-counter.js";
import { addressRecords, machineRecords, type Site } from "./records.js";

const SOCKET_OPTIONS = { allowHalfOpen: true, noDelay: true };

const site = (await receiveOrders()) as Site;
const open = new Map<string, number>();
/** By machine. */
const logs = new Map<string, RequestLog>();

function logOf(machine: string): RequestLog {
  const known = logs.get(machine);
  if (known) return known;
  for (const id of logs.keys()) if (!machineRecords(site, id).read("machine")) logs.delete(id);
  const log = new RequestLog();
  logs.set(machine, log);
  return log;
}

function count(machine: string, change: number): void {
  const total = (open.get(machine) ?? 0) + change;
  if (total > 0) open.set(machine, total);
  else open.delete(machine);
}

/** A reset, where one can still be sent, so that the peer does not take a reply that was cut off for a whole one. */
function cut(socket: Socket): void {
  if (socket.connecting || socket.writableEnded || socket.destroyed) socket.destroy();
  else socket.resetAndDestroy();
}

function forward(client: Socket, target: Target): void {
  const machine = connect({ host: LOOPBACK, port: target.port, ...SOCKET_OPTIONS });
  if (target.isCounted) countRequests(client, machine, logOf(target.id));
  count(target.id, 1);
  machine.on("close", () => count(target.id, -1));
  machine.on("error", () => cut(client));
  client.on("error", () => cut(machine));
  client.pipe(machine).pipe(client);
}

const server = createServer(SOCKET_OPTIONS, (client) => {
  client.on("error", () => undefined);
  try {
    const target = targetOf(site);
    if (target) forward(client, target);
    else cut(client);
  } catch {
    // The target could not be read, for want of file descriptors perhaps. The other connections go on.
    cut(client);
  }
});
const counter = createServer((socket) => {
  socket.on("error", () => undefined).end(JSON.stringify(Object.fromEntries(open)));
});
const teller = createServer({ allowHalfOpen: true }, (socket) => {
  socket.on("error", () => undefined);
  json(socket.iterator({ destroyOnReturn: false }))
    .then((asked) => {
      const { machine, ...query } = asked as RequestQuery & { machine: string };
      socket.end(JSON.stringify((logs.get(machine) ?? new RequestLog()).tell(query)));
    })
    .catch(() => socket.destroy());
});

try {
  await once(counter.listen(0, LOOPBACK), "listening");
  await once(teller.listen(0, LOOPBACK), "listening");
  await once(server.listen({ port: site.port, host: LOOPBACK, backlog: 4096 }), "listening");
} catch (error) {
  answerParent(codeOf(error) ?? messageOf(error));
  process.exit(1);
}
// A failed accept loses one connection, and must not end the rest.
for (const listener of [server, counter, teller]) listener.on("error", () => undefined);

// If the address was removed meanwhile, so was its folder, and this ends the process.
const records = addressRecords(site);
records.write("forwarder", {
  process: identifyProcess(process.pid),
  countPort: (counter.address() as AddressInfo).port,
  requestsPort: (teller.address() as AddressInfo).port,
  countsRequests: true,
});
records.keepFresh();
answerParent(STARTED);
