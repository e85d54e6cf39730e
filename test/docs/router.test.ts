// Runs the router in examples/router, against a load balancer on loopback.
import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { text } from "node:stream/consumers";
import { balancerRouter } from "../../examples/router/balancer.js";
import type { Router } from "../../src/contracts/platform.js";
import { read } from "./pages.js";

const signal = new AbortController().signal;
const address = { host: "127.0.0.1" };

let backend: { id: string | null };
let requests: string[];
/** How the next requests end, instead of with 200. */
let faults: (number | "lost reply")[];
let router: Router;

const balancer = createServer(async (request, reply) => {
  requests.push(`${request.method} ${request.url}`);
  const [body, fault] = [await text(request), faults.shift()];
  if (typeof fault === "number") return reply.writeHead(fault).end();
  if (request.method === "PUT") backend = JSON.parse(body);
  return fault ? request.socket.destroy() : reply.end(JSON.stringify(backend));
});

beforeAll(async () => {
  await once(balancer.listen(0, address.host), "listening");
  router = balancerRouter(`http://${address.host}:${(balancer.address() as AddressInfo).port}`);
});

beforeEach(() => {
  [backend, requests, faults] = [{ id: null }, [], []];
});

afterAll(() => balancer.close().closeAllConnections());

function routeTo(id: string) {
  const place = { environmentId: "0a1b2c3d", address, addressStack: "address" };
  const machine = { id, host: address.host };
  return router.route({ ...place, targets: [{ release: "r1-aaaaaa", percent: 100, machines: [machine] }] }, signal);
}

test("the example fits on one screen", () => {
  expect(read("examples/router/balancer.ts").split("\n").length).toBeLessThanOrEqual(50);
});

test("the traffic moves forward and back, and is read where it went", async () => {
  expect([await router.preflight(null, signal), await router.read(address, signal)]).toEqual([[], {}]);
  for (const id of ["blue", "green", "blue"]) {
    expect([await routeTo(id), await router.read(address, signal)]).toEqual([{ outcome: "done" }, { [id]: 100 }]);
  }
});

test.each([
  [400, "refused", {}],
  [503, "unknown", {}],
  ["lost reply", "unknown", { green: 100 }],
] as const)("a move that ends in %s is %s, and is not sent again", async (fault, outcome, shares) => {
  faults = [fault];
  expect(await routeTo("green")).toMatchObject({ outcome });
  expect(requests).toEqual(["PUT /backend"]);
  expect(await router.read(address, signal)).toEqual(shares);
});

test("a read outlasts a passing fault", async () => {
  [backend, faults] = [{ id: "blue" }, [503, "lost reply"]];
  expect(await router.read(address, signal)).toEqual({ blue: 100 });
});
