// The app that tests deploy. A fault is on when the version's name has it as a word ("v2-exits"), or while the file
// faults/<version> in the working folder names it (see `Project.setFault`).
//
//   exits        prints two lines and exits with code 7 at boot
//   silent       never listens
//   unhealthy    answers 500
//   hangs        never answers
//   stale        claims to be version "v1"
//   unreachable  resets requests that come through the address
//   shadowed     claims to be "v1", but only through the address
//   flaky        passes its checks, and answers every fifth other request with 500
//   dropping     passes its checks, and closes the connection at every fifth other request
//   sticking     passes its checks, and never answers every third other request
//   lost         passes its checks, and answers every other request with 404
//   abrupt       dies at SIGTERM without finishing its requests
//   stubborn     ignores SIGTERM
//
// Routes: /healthz, /version (JSON), /env, /exit, /hang, /drop, /stream (which never ends), and anything else gives the version
// as text, after ?ms=N if given. An upgrade is accepted, and then nothing is said.
// ONLY_HOST makes it refuse other Host headers. TLS_CERT and TLS_KEY, as PEM text, make it serve HTTPS.
import { readFileSync } from "node:fs";
import http from "node:http";
import https from "node:https";
import { setTimeout as sleep } from "node:timers/promises";

const { PORT, CUTOVER_VERSION: version, ONLY_HOST, TLS_CERT, TLS_KEY } = process.env;
let closing = false;
let served = 0;

function faults() {
  try {
    return [...version.split("-"), ...readFileSync(`faults/${encodeURIComponent(version)}`, "utf8").split(" ")];
  } catch {
    return version.split("-");
  }
}

async function answer(request, response) {
  const on = new Set(faults());
  const { pathname, searchParams } = new URL(request.url, "http://app");
  const [host, port] = (request.headers.host ?? "").split(":");
  const throughAddress = port !== PORT;
  const claimed = on.has("stale") || (on.has("shadowed") && throughAddress) ? "v1" : version;
  const send = (status, body) =>
    response.writeHead(status, { "x-version": claimed, ...(closing && { connection: "close" }) }).end(body);

  if (pathname === "/exit") process.exit(9);
  if (on.has("hangs")) return;
  if (on.has("unreachable") && throughAddress) return request.socket.destroy();
  if (ONLY_HOST && host !== ONLY_HOST) return send(421, "unknown host");
  if (on.has("unhealthy")) return send(500, "the database is gone");
  if (pathname === "/healthz") return send(200, "ok");
  if (pathname === "/version") return send(200, JSON.stringify({ version: claimed }));
  if (pathname === "/env") return send(200, JSON.stringify({ pid: process.pid, cwd: process.cwd(), env: process.env }));
  if (pathname === "/hang") return;
  if (pathname === "/drop") return request.socket.destroy();
  if (pathname === "/stream") return response.writeHead(200).write("data: 1\n\n");
  const isUnlucky = ++served % 5 === 0;
  if (on.has("sticking") && served % 3 === 0) return;
  if (on.has("lost")) return send(404, "no such page");
  if (on.has("flaky") && isUnlucky) return send(500, "out of luck");
  if (on.has("dropping") && isUnlucky) return request.socket.destroy();
  if (searchParams.has("status")) return send(Number(searchParams.get("status")), claimed);
  if (searchParams.has("ms")) await sleep(Number(searchParams.get("ms")));
  send(200, claimed);
}

console.log(`booting ${version}`);
if (faults().includes("exits")) {
  console.error("cannot find the database");
  process.exit(7);
}

const server = TLS_CERT ? https.createServer({ cert: TLS_CERT, key: TLS_KEY }, answer) : http.createServer(answer);
server.on("upgrade", (_request, socket) => {
  socket.write("HTTP/1.1 101 Switching Protocols\r\nConnection: upgrade\r\nUpgrade: chat\r\n\r\n");
  socket.on("error", () => {}).on("end", () => socket.end());
  socket.resume();
});
if (faults().includes("silent")) setInterval(() => {}, 60_000);
else server.listen(Number(PORT), "127.0.0.1");

process.on("SIGTERM", async () => {
  if (faults().includes("stubborn")) return;
  if (faults().includes("abrupt") || !server.listening) process.exit(0);
  // A busy keep-alive connection is told to close with its next reply. Closing it outright would race with a request.
  closing = true;
  const connections = () => new Promise((resolve) => server.getConnections((_error, count) => resolve(count)));
  for (let turn = 0; turn < 100 && (await connections()) > 0; turn++) await sleep(20);
  server.close(() => process.exit(0));
});
