import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { analyst } from "../../src/checks/analyst.js";
import { listen } from "../support/clouds/sockets.js";
import { get } from "../support/load.js";
import { addressPort } from "../support/project.js";
import { describeWith, toolPath } from "../support/tools.js";
import { until } from "../support/until.js";

const context = { app: "shop", environment: "test", version: "v2", release: "r2-aaaaaa", blue: null, weight: 5 };
const read = (query: object, signal = new AbortController().signal) =>
  analyst.read({ name: "q", ...query }, context, signal);

describeWith("prometheus", "a query of Prometheus", () => {
  const folder = mkdtempSync(join(tmpdir(), "cutover-test-"));
  const endings = [];
  let prometheus: string;

  beforeAll(async () => {
    const page = 'latency{version="v1"} 0.1\nlatency{version="v2"} 0.9\nerrors 0\nrequests 0\n';
    const app = await listen(
      createServer((_, reply) => reply.setHeader("content-type", "text/plain").end(page)),
      "127.0.0.1",
    );
    const job = { job_name: "app", scrape_interval: "1s", static_configs: [{ targets: [`127.0.0.1:${app.port}`] }] };
    writeFileSync(join(folder, "prometheus.yml"), JSON.stringify({ scrape_configs: [job] }));
    const address = `127.0.0.1:${await addressPort()}`;
    const server = spawn(toolPath("prometheus", "prometheus"), [`--web.listen-address=${address}`], {
      cwd: folder,
      stdio: "ignore",
      env: {},
    });
    endings.push(app.close, () => server.kill("SIGKILL") && once(server, "exit"));
    prometheus = `http://${address}`;
    await until(
      "it has a sample",
      async () => (await get(`${prometheus}/api/v1/query?query=latency`).catch(() => null))?.body.includes("0.9"),
      60_000,
    );
  });

  afterAll(async () => {
    for (const end of endings) await end();
    rmSync(folder, { recursive: true });
  });

  test.each([
    ["within its bounds", 'latency{version="v1"}', { max: 0.5 }, { verdict: "pass", value: 0.1 }],
    [
      "a function of the release",
      ({ version }) => `latency{version="${version}"}`,
      { max: 0.5 },
      { verdict: "fail", value: 0.9 },
    ],
    ["several series, of which one is out", "latency", { min: 0.5 }, { verdict: "fail", value: 0.1 }],
    ["several series, all within", "latency", { max: 1 }, { verdict: "pass", value: 0.9 }],
    [
      "a scalar on its bound, with signs that a URL escapes",
      "1 + 7 % 4 # &query=0",
      { max: 4 },
      { verdict: "pass", value: 4 },
    ],
    ["empty", "misspelt", { max: 1 }, { verdict: "inconclusive", reason: "it gave no data" }],
    ["NaN", "errors / requests", { max: 1 }, { verdict: "inconclusive", reason: "it gave NaN" }],
    ["infinite, beyond its bound", "1 / requests", { max: 1 }, { verdict: "fail", value: Infinity }],
    ["infinite, on its open side", "1 / requests", { min: 1 }, { verdict: "inconclusive", reason: "it gave Infinity" }],
    ["infinite below", "-1 / requests", { min: 0 }, { verdict: "fail", value: -Infinity }],
    ["a range", "latency[1m]", { max: 1 }, { verdict: "inconclusive", fault: "refused" }],
    ["malformed", "sum(", { max: 1 }, { fault: "refused", reason: expect.stringContaining("parse error") }],
  ])("%s", async (_, query, bounds, reading) => {
    expect(await read({ prometheus, query, ...bounds })).toMatchObject(reading);
  });

  test.each(["/", "/api/v1", "/api/v1/query"])("its URL may end in %s", async (end) => {
    expect((await read({ prometheus: prometheus + end, query: "1", max: 1 })).verdict).toBe("pass");
  });
});

test("a login is sent, and a page that is not Prometheus's, or no server, gives no verdict", async () => {
  const logins = [];
  const server = createServer(
    ({ headers }, reply) => logins.push([headers.authorization, headers["x-scope-orgid"]]) && reply.end("<html>"),
  );
  const { port, close } = await listen(server, "127.0.0.1");
  const query = {
    prometheus: `http://me:p%40ss@127.0.0.1:${port}`,
    query: "1",
    max: 1,
    headers: { "X-Scope-OrgID": "7" },
  };

  expect(await read(query)).toMatchObject({ verdict: "inconclusive", fault: "refused" });
  await close();

  expect(logins).toEqual([[`Basic ${btoa("me:p@ss")}`, "7"]]);
  expect(await read(query)).toMatchObject({ verdict: "inconclusive", fault: "unreachable" });
});

test.each([
  ["true", ({ weight }) => weight === 5, "pass"],
  ["false", async () => false, "fail"],
  ["nothing", () => {}, "inconclusive"],
  ["a number", () => 1, "inconclusive"],
  ["an error", () => Promise.reject(new Error("no data")), "inconclusive"],
])("a function that gives %s", async (_, run, verdict) => {
  expect((await read({ run })).verdict).toBe(verdict);
});

test("a function that never returns does not outlast its step", async () => {
  await expect(read({ run: () => new Promise(() => {}) }, AbortSignal.timeout(20))).rejects.toThrow();
});
