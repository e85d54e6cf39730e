import { brotliCompressSync, gzipSync } from "node:zlib";
import { secret } from "../../src/system/secrets.js";
import { serve } from "../support/loopback.js";
import { probe, probeReply, round } from "./probe.js";

const reply =
  (status: number, body: string | Buffer = "", headers = {}) =>
  (response) =>
    response.writeHead(status, headers).end(body);

describe("the status", () => {
  test.each([
    [204, "", {}, null],
    [401, "", { status: [200, 401] }, null],
    [200, "", { status: 204 }, "expected status 204, saw 200"],
    [503, "no\ndatabase\n", {}, 'expected status 2xx, saw 503: "no database"'],
    [502, "<html>…</html>", { fatalStatus: 500 }, "expected status 2xx, saw 502"],
  ])("%i %j against %j gives the reason %j", async (status, body, check, reason) => {
    expect(await probeReply(reply(status, body), check)).toMatchObject({ passed: !reason, reason, fatal: false });
  });

  test("that an app gives while it starts is told from any other", async () => {
    const { port } = await serve((request, response) => response.writeHead(Number(request.url.slice(1))).end());
    const mayBeStarting = async (...statuses: number[]) =>
      (
        await round(
          { port },
          statuses.map((status) => ({ path: `/${status}` })),
        )
      ).mayBeStarting ?? false;

    expect([await mayBeStarting(502), await mayBeStarting(200, 503)]).toEqual([true, true]);
    expect([await mayBeStarting(200), await mayBeStarting(500), await mayBeStarting(502, 404)]).toEqual([
      false,
      false,
      false,
    ]);
  });

  test("is fatal if the check says so, even if it is also expected or the body is too large", async () => {
    const fatal = { passed: false, fatal: true, reason: "saw the fatal status 500" };
    expect(await probeReply(reply(500), { status: 500, fatalStatus: 500 })).toMatchObject(fatal);
    expect(await probeReply(reply(500, "x".repeat(2 ** 21)), { fatalStatus: [500] })).toMatchObject(fatal);
  });
});

describe("the version", () => {
  const json = { json: "build.version" };
  test.each([
    [" 1.4.2\r\n", "body", "1.4.2", "1.4.2", null],
    ["1.4.20", "body", "1.4.2", "1.4.20", 'expected version "1.4.2", saw "1.4.20"'],
    ["running 2", "body", "2", null, 'expected version "2", saw "running 2"'],
    ["", "body", "2", null, 'expected version "2", but the reply is empty'],
    ['{"a":"\\"1 \\\\","build":{"version":1.10}}', json, "1.10", "1.10", null],
    ['{"build":{"version":1.10}}', json, "1.1", "1.10", 'expected version "1.1", saw "1.10"'],
    ['{"build":{"version":20260101123456789012}}', json, "20260101123456789012", "20260101123456789012", null],
    ['{"build":{"version":1234e56}}', json, "1234e56", "1234e56", null],
    ['{"build.version":"2"}', json, "2", "2", null],
    ['{"build":{"version":["2"]}}', json, "2", null, 'expected version "2", but the reply has none at build.version'],
    ['{"build":{"version":1.4.2}}', json, "1.4.2", null, 'expected version "1.4.2", but the reply is not JSON'],
    ["2", { header: "x-version" }, "2", null, 'expected version "2", but the reply has no x-version header'],
    ["7", "body", null, "7", null],
    ["$(not a version)", "body", null, null, null],
  ])("in %j at %j, where %j is expected, is %j", async (body, source, expected, version, reason) => {
    expect(await probeReply(body, { version: source }, expected)).toMatchObject({ passed: !reason, version, reason });
  });

  test("is read from a header in any case, also one that a proxy repeats", async () => {
    const check = { version: { header: "X-Version" } };
    expect((await probeReply(reply(200, "", { "x-version": ["2", "2"] }), check)).passed).toBe(true);
    expect((await probeReply(reply(200, "", { "x-version": ["2", "1"] }), check)).passed).toBe(false);
  });

  test("is reported from a failing reply too, but an error's word is not one", async () => {
    expect(await probeReply(reply(503, "v1"), { version: "body" })).toMatchObject({ passed: false, version: "v1" });
    expect((await probeReply(reply(401, "Unauthorized"), { version: "body" })).version).toBeNull();
  });

  const document = '{"version":"2","city":"Zürich"}';
  test.each([
    ["a byte order mark", `\uFEFF${document}`, {}],
    ["UTF-16", Buffer.from(`\uFEFF${document}`, "utf16le"), {}],
    ["Latin-1", Buffer.from(document, "latin1"), { "content-type": "text/plain; charset=ISO-8859-1" }],
    ["an unknown charset", document, { "content-type": "text/plain; charset=binary" }],
    ["gzip", gzipSync(document), { "content-encoding": "gzip" }],
    ["brotli", brotliCompressSync(document), { "content-encoding": "br" }],
  ])("is read through %s", async (_name, body, headers) => {
    const check = { version: { json: "version" }, contains: "Zürich" };
    expect(await probeReply(reply(200, body, headers), check)).toMatchObject({ reason: null, version: "2" });
  });
});

test.each([
  [{ json: { ok: true, "disks.0": { free: 1.5 }, "disks.length": 1, error: null }, contains: "disks" }, null],
  [{ json: { ok: "true" } }, 'expected ok to be "true", saw true'],
  [{ json: { "db.up": null } }, "expected db.up to be null, but it is missing"],
  [{ json: { "constructor.name": "Object" } }, 'expected constructor.name to be "Object", but it is missing'],
  [{ contains: "ready" }, 'the reply does not contain "ready"'],
])("the content against %j gives the reason %j", async (check, reason) => {
  expect((await probeReply('{"ok":true,"disks":[{"free":1.50}],"error":null}', check)).reason).toBe(reason);
});

test("maxLatency counts until the body has ended", async () => {
  const slow = (response) => response.write("o", () => setTimeout(() => response.end("k"), 100));
  expect((await probeReply(slow, { maxLatency: "50ms" })).reason).toMatch(/^took \d+ms, more than the 50ms allowed$/);
  expect((await probeReply(slow, { maxLatency: "1m" })).passed).toBe(true);
});

test("a reason is short and printable, and has no part of a secret, even one at the place where it is cut", async () => {
  const token = secret("tok_0123456789abcdefghijklmnopqrstuvwxyz");
  const body = `\x1b[31m\0\x07${"x".repeat(60)} ${token} ${"y".repeat(5000)}`;
  const { reason } = await probeReply(body, { version: "body" });
  expect(reason).toMatch(/^expected version "2", saw "x{60} \[secret\] y+…"$/);
  expect(JSON.stringify(await probeReply(token, { version: "body" }))).not.toContain("tok_");
});

describe("a function check", () => {
  test("gets the target, and fails by throwing or by returning false", async () => {
    const throws = () => {
      throw new Error(`no login\nas ${secret("hunter2-hunter2")}`);
    };
    const { passed, results } = await round({ port: 7 }, [
      ({ port }) => port === 7,
      () => {},
      async () => false,
      throws,
    ]);
    expect(passed).toBe(false);
    expect(results.map(({ reason }) => reason)).toEqual([null, null, "returned false", "no login as [secret]"]);
  });

  test("fails at its time limit even if it ignores the signal", async () => {
    let signal: AbortSignal;
    const run = (target) => new Promise(() => (signal = target.signal));
    expect(await probe({}, { run, timeout: "50ms" })).toMatchObject({ reason: "timed out after 50ms", timedOut: true });
    expect(signal.aborted).toBe(true);
  });
});

test("a round with no checks does not pass", async () => {
  expect(await round({}, [])).toEqual({ passed: false, results: [] });
});

test("a round has the releases that its replies name, in a header or in the body", async () => {
  const answer = reply(200, '{"host":"shop-production-r7-1f3a9c","tier4-abcdef":1}', { "x-release": "r12-00ff00" });
  const { port } = await serve((_request, response) => answer(response));

  const { releases, results } = await round({ port }, [{}]);

  expect(releases).toEqual(["r12-00ff00", "r7-1f3a9c"]);
  expect(results[0]).not.toHaveProperty("releases");
});

const COMMIT = "0123456789abcdef0123456789abcdef01234567";

test.each([
  [{ pattern: /BUILD (\w+)/gi }, `<p>build ${COMMIT}</p>`, null],
  [{ pattern: "build (\\w+)", short: true }, "build 0123456", null],
  [{ json: "v", pattern: /\+(.*)/, short: true }, '{"v":"1.0+01234567"}', null],
  [{ short: true }, "0123456\n", null],
  [{ short: true }, "012345", /saw "012345"$/],
  [{ short: true }, "1234567", /saw "1234567"$/],
  [{ pattern: /build (\w+)/ }, "hello", /the pattern finds none in "hello"/],
  ["body", "0123456", /saw its start "0123456".*add short: true/],
])("the version %p in the reply %j", async (version, body, reason) => {
  expect((await probeReply(body, { version }, COMMIT)).reason).toEqual(reason && expect.stringMatching(reason));
});

test.each([/no group/, /(one)(two)/, "(", 7])("the pattern %p is refused", async (pattern) => {
  await expect(probeReply("", { version: { pattern } })).rejects.toThrow(/regular expression with one group/);
});
