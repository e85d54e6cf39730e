import { linkSync, mkdirSync, readdirSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { writeMetrics } from "../../src/environment/metrics.js";
import { useFolders } from "./harness.js";
import { result } from "./results.js";

const folder = useFolders();
const canary = (outcome, more = {}) => result(outcome, { checks: [], drifted: false, interrupted: null, ...more });
const check = (name, more = {}) => ({ name, passed: true, latencyMs: 250, certExpiresAt: null, ...more });

async function samples(given) {
  const path = join(folder(), "new/cutover.prom");
  await writeMetrics(path, given);
  const lines = readFileSync(path, "utf8")
    .replace(/app="shop",environment="production",?/g, "")
    .split("\n");
  return lines.filter((line) => !line.startsWith("#"));
}

test("the file has the verdict, the live version, each check and the time", async () => {
  const checks = [check("GET /", { passed: false, certExpiresAt: "2030-01-01T00:00:00Z" })];
  expect(await samples(canary("attention", { checks, drifted: true, interrupted: {}, leftovers: [{}, {}] }))).toEqual([
    "cutover_healthy{} 0",
    "cutover_busy{} 0",
    'cutover_outcome_info{outcome="attention"} 1',
    "cutover_drifted{} 1",
    "cutover_abandoned_run{} 1",
    "cutover_leftovers{} 2",
    'cutover_live_info{version="v1",release="r-v1"} 1',
    'cutover_traffic_ratio{version="v1",release="r-v1"} 1',
    'cutover_check_passed{check="GET /"} 0',
    'cutover_check_latency_seconds{check="GET /"} 0.25',
    'cutover_certificate_expiry_timestamp_seconds{check="GET /"} 1893456000',
    expect.stringMatching(/^cutover_last_run_timestamp_seconds\{\} \d{10}$/),
    "",
  ]);
});

test("a busy canary is neither up nor down", async () => {
  expect(await samples(canary("healthy"))).toContain("cutover_healthy{} 1");
  const busy = await samples(canary("busy"));
  expect(busy).toContain("cutover_busy{} 1");
  expect(busy.join()).not.toContain("cutover_healthy");
});

test("labels are escaped, and checks of one name stay apart", async () => {
  const lines = await samples(canary("healthy", { checks: ["a", "a #2", "a", 'x"\\\ny'].map((name) => check(name)) }));
  expect(lines.flatMap((line) => /^cutover_check_passed\{check="(.*)"\} 1$/.exec(line)?.[1] ?? [])).toEqual([
    "a",
    "a #2",
    "a #3",
    'x\\"\\\\\\ny',
  ]);
});

test("the file is replaced, never rewritten under a reader", async () => {
  const path = join(folder(), "cutover.prom");
  await writeMetrics(path, canary("healthy"));
  linkSync(path, `${path}.open`);
  await writeMetrics(path, canary("attention"));
  expect(readFileSync(`${path}.open`, "utf8")).toContain('outcome="healthy"');
  expect(readFileSync(path, "utf8")).toContain('outcome="attention"');
});

test("a path that cannot be written is a clear error, and leaves no draft", async () => {
  const path = join(folder(), "taken");
  mkdirSync(path);
  await expect(writeMetrics(path, canary("healthy"))).rejects.toMatchObject({ code: "metrics-unwritable" });
  expect(readdirSync(dirname(path))).toEqual(["taken"]);
});
