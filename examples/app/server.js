// A service with what cutover needs from one: a health check, its version, and a graceful shutdown.
// A version with "broken" in its name fails its health check. One with "flaky" passes it, and fails one visitor in ten.
import { createServer } from "node:http";
import { setTimeout as sleep } from "node:timers/promises";

const { PORT = "3000", LISTEN_ON = "127.0.0.1", CUTOVER_VERSION: version = "dev" } = process.env;
const isBroken = version.includes("broken");
const LAST_REQUEST_MS = 1000;
let isClosing = false;

async function route(path) {
  if (path === "/version") return [200, { version }];
  if (isBroken) return [500, { error: "the database is unreachable" }];
  if (path === "/healthz") return [200, { healthy: true }];
  if (version.includes("flaky") && Math.random() < 0.1) return [500, { error: "the cart is empty" }];
  if (path === "/slow") await sleep(500);
  return [200, { message: `Hello from ${version}` }];
}

const server = createServer(async (request, response) => {
  const [status, body] = await route(request.url);
  if (isClosing) response.setHeader("connection", "close");
  response.writeHead(status, { "content-type": "application/json", "x-version": version });
  response.end(`${JSON.stringify(body)}\n`);
});

server.listen(Number(PORT), LISTEN_ON, () => {
  console.log(`${version} is listening on port ${PORT}`);
  if (isBroken) console.error("Error: the database is unreachable");
});

// Closing a keep-alive connection outright could race with the client's next request. So each is told to close with
// its next reply, and only those that stay idle are closed from here. `close` lets requests in flight finish.
process.on("SIGTERM", () => {
  isClosing = true;
  server.getConnections((_error, count) => setTimeout(() => server.close(), count > 0 ? LAST_REQUEST_MS : 0));
});
