// Listens on the address, and passes each TCP connection to the target machine. Where HTTP requests are counted, an open
// connection follows a move as well, between one request and the next.
import { once } from "node:events";
import { connect, createServer, type AddressInfo, type Socket } from "node:net";
import { json } from "node:stream/consumers";
import type { RequestQuery } from "../../contracts/analysis.js";
import { codeOf, messageOf } from "../../contracts/errors.js";
import { ifPossible } from "../../system/attempts.js";
import { identifyProcess } from "../../system/processes.js";
import { targetOf, type Target } from "./forwarder.js";
import { answerParent, receiveOrders, STARTED } from "./detached.js";
import { LOOPBACK } from "./host.js";
import { countRequests, RequestLog, type Counter } from "./http-counter.js";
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

/** Ends a connection with a reset if one can still be sent, so that the peer does not take a reply that was cut off for a whole one. */
function cut(socket: Socket): void {
  if (socket.connecting || socket.writableEnded || socket.destroyed) socket.destroy();
  else socket.resetAndDestroy();
}

interface Leg {
  target: Target;
  machine: Socket;
  counter: Counter | null;
}

function openLeg(client: Socket, target: Target): Leg {
  const machine = connect({ host: LOOPBACK, port: target.port, ...SOCKET_OPTIONS });
  const counter = target.isCounted ? countRequests(machine, logOf(target.id)) : null;
  count(target.id, 1);
  machine.on("close", () => count(target.id, -1));
  machine.on("error", () => cut(client));
  machine.on("drain", () => client.resume());
  machine.pipe(client);
  return { target, machine, counter };
}

/** Browsers and proxies keep their connections open. If those stayed with the old machine, the new one would get no requests. */
function forward(client: Socket, first: Target): void {
  let leg = openLeg(client, first);
  client.on("data", (chunk: Buffer) => {
    const target = leg.counter?.beginsNextRequest(chunk) ? ifPossible(() => targetOf(site)) : null;
    if (target && target.id !== leg.target.id) {
      leg.machine.unpipe(client).destroy();
      leg = openLeg(client, target);
    }
    leg.counter?.hear(chunk);
    if (!leg.machine.write(chunk)) client.pause();
  });
  for (const event of ["end", "error", "close"]) client.on(event, () => leg.counter?.leave());
  client.on("end", () => leg.machine.end());
  client.on("error", () => cut(leg.machine));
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
