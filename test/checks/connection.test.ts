import http2 from "node:http2";
import https from "node:https";
import net from "node:net";
import { networkInterfaces } from "node:os";
import type { TLSSocket } from "node:tls";
import { gzipSync } from "node:zlib";
import { createAuthority } from "../support/certificates.js";
import { freePort, listen, serve } from "../support/loopback.js";
import { until } from "../support/until.js";
import { probe, probeReply, round } from "./probe.js";

const MIB = 2 ** 20;
const healthy = (host?: string) => serve((_request, response) => response.end("ok"), host);

test("every check of every round has a connection of its own, which is closed afterwards", async () => {
  const { port, connections } = await healthy();
  for (let count = 0; count < 2; count++) expect((await round({ port }, [{}, {}])).passed).toBe(true);
  expect(connections).toHaveLength(4);
  await until("all are closed", () => connections.every((socket) => socket.destroyed));
});

test("a request goes to the IP with the endpoint's Host, and the check's method, headers and body", async () => {
  const { port, requests } = await healthy();
  const target = { port, host: "shop.example.com" };
  await probe(target, { method: "post", headers: { "User-Agent": "mine", "X-Key": "k" }, body: "é" });
  await probe(target, { headers: { Host: "admin.example.com" } });
  expect(requests).toMatchObject([
    { method: "POST", body: "é", headers: { host: "shop.example.com", "user-agent": "mine", "x-key": "k" } },
    { headers: { host: "admin.example.com" } },
  ]);
});

test("64 KiB of headers pass, and more is named", async () => {
  const withHeaders = (bytes) => probeReply((response) => response.setHeader("link", "a".repeat(bytes)).end("ok"));

  expect((await withHeaders(64 * 1024 - 200)).reason).toBe(null);
  expect((await withHeaders(65 * 1024)).reason).toBe("the reply's headers are larger than 64 KiB");
});

test("a port that speaks only HTTP/2 is named as such", async () => {
  const { port } = await listen(http2.createServer().on("sessionError", () => {}));

  expect((await probe({ port })).reason).toMatch(/may speak only HTTP\/2/);
});

const hasIPv6 = Object.values(networkInterfaces()).some((all) => all.some(({ address }) => address === "::1"));
(hasIPv6 ? test : test.skip)("an IPv6 address can be checked", async () => {
  const { port, requests } = await healthy("::1");
  expect((await probe({ ip: "::1", port })).passed).toBe(true);
  expect(requests[0].headers.host).toBe(`[::1]:${port}`);
});

test.each([
  ["/état de santé?q=a b&r=[1]", "/%C3%A9tat%20de%20sant%C3%A9?q=a%20b&r=[1]"],
  ["/a%20b/100%/#1", "/a%20b/100%25/%231"],
  ["//example.com/a\r\nX: y", "//example.com/a%0D%0AX:%20y"],
])("the path %j is sent as %j", async (path, sent) => {
  const { port, requests } = await healthy();
  await probe({ port }, { path });
  expect(requests.map(({ url }) => url)).toEqual([sent]);
});

test("neither a redirect nor a proxy is followed", async () => {
  const other = await healthy();
  Object.assign(process.env, { HTTP_PROXY: other.url, http_proxy: other.url });
  const result = await probeReply((response) => response.writeHead(302, { location: `${other.url}/in?token=1` }).end());
  expect(result.reason).toBe(`expected status 2xx, saw 302, a redirect to "${other.url}/in"`);
  expect(other.connections).toEqual([]);
});

test("a refused connection and a dropped one fail, and are not tried again", async () => {
  expect((await probe({ port: await freePort() })).reason).toBe("connection refused");
  const { port, connections } = await serve((_request, response) => response.destroy());
  expect((await probe({ port })).reason).toBe("connection closed before the reply was complete");
  expect(connections).toHaveLength(1);
});

test("a body that is cut short fails, although it starts with the right version", async () => {
  const cutShort = (response) => response.writeHead(200, { "content-length": 3 }).write("2", () => response.destroy());
  expect(await probeReply(cutShort, { version: "body" })).toMatchObject({ passed: false, version: null });
});

test("the time limit covers a reply that drips for ever", async () => {
  const drip = (response) => {
    const timer = setInterval(() => response.write("."), 10);
    response.on("close", () => clearInterval(timer));
  };
  expect(await probeReply(drip, { timeout: "300ms" })).toMatchObject({
    reason: "timed out after 300ms",
    timedOut: true,
  });
});

test("the time limit covers a TLS handshake that is never answered, and closes its connection", async () => {
  const { port, connections } = await listen(net.createServer((socket) => socket.resume()));
  expect(await probe({ port, protocol: "https" }, { timeout: "300ms" })).toMatchObject({
    reason: "timed out after 300ms",
    timedOut: true,
  });
  await until("it is closed", () => connections.length === 1 && connections[0].destroyed);
});

test("a reply may have 1 MiB and no more, packed or not", async () => {
  const packed = (response) =>
    response.writeHead(200, { "content-encoding": "gzip" }).end(gzipSync("x".repeat(MIB + 1)));
  expect((await probeReply("x".repeat(MIB))).passed).toBe(true);
  expect((await probeReply("x".repeat(MIB + 1))).reason).toBe("the reply is larger than 1 MiB");
  expect((await probeReply(packed)).reason).toBe("the reply is larger than 1 MiB");
});

test("an aborted round throws the signal's reason, and closes its connections", async () => {
  const [controller, reason] = [new AbortController(), new Error("stop")];
  const { port, connections } = await serve(() => controller.abort(reason));
  await expect(round({ port }, [{}, () => new Promise(() => {})], controller.signal)).rejects.toBe(reason);
  await until("it is closed", () => connections[0].destroyed);
});

describe("over HTTPS", () => {
  const { ca, issue } = createAuthority();
  const host = "shop.example.com";

  async function secure(name: string, days?: number) {
    const { expiresAt, ...identity } = issue(name, days);
    const server = https.createServer(identity, (request, response) =>
      response.end(`name: ${(request.socket as TLSSocket).servername}`),
    );
    return { target: { port: (await listen(server)).port, protocol: "https", host, ca } as const, expiresAt };
  }

  test("the right certificate passes by IP, with the host as server name, and its expiry is reported each time", async () => {
    const { target, expiresAt } = await secure(host);
    for (let count = 0; count < 2; count++) {
      const result = await probe(target, { contains: `name: ${host}`, certValidFor: "30d" });
      expect(result).toMatchObject({ reason: null, certExpiresAt: expiresAt.toISOString() });
    }
  });

  test("a certificate for an IP passes with no host, and with that IP as the host", async () => {
    expect((await probe({ ...(await secure("127.0.0.1")).target, host: undefined })).reason).toBeNull();
    expect((await probe({ ...(await secure("203.0.113.7")).target, host: "203.0.113.7" })).reason).toBeNull();
  });

  test("a wrong certificate fails with the TLS reason", async () => {
    const reasonFor = async (name: string, days?: number, changes = {}) =>
      (await probe({ ...(await secure(name, days)).target, ...changes })).reason;
    expect(await reasonFor("other.example.com")).toMatch(/^TLS: .*shop.example.com.*other.example.com/);
    expect(await reasonFor(host, -1)).toBe("TLS: certificate has expired (CERT_HAS_EXPIRED)");
    expect(await reasonFor(host, 90, { ca: undefined })).toMatch(/^TLS: unable to verify/);
  });

  test("a port that speaks plain HTTP is named as such", async () => {
    const { port } = await healthy();
    expect((await probe({ port, protocol: "https" })).reason).toBe("TLS: the port does not speak TLS");
  });

  test("certValidFor fails a certificate that ends sooner, and does not apply to plain HTTP", async () => {
    const { reason } = await probe((await secure(host, 5)).target, { certValidFor: "14d" });
    expect(reason).toBe("the certificate expires in 4d 23h, sooner than the 14d required");
    expect(await probeReply("ok", { certValidFor: "14d" })).toMatchObject({ passed: true, certExpiresAt: null });
  });
});
