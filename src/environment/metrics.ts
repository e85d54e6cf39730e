// A canary's result in Prometheus's text format, for node_exporter's textfile collector or a Pushgateway.
import { mkdir, rename, rm, writeFile } from "node:fs/promises";
import { dirname } from "node:path";
import { CutoverError, messageOf } from "../contracts/errors.js";
import type { CanaryResult, CheckResult } from "../contracts/results.js";
import { systemClock } from "../system/clock.js";
import { mask } from "../system/secrets.js";

type Labels = Record<string, string>;
type Sample = [value: number | boolean, labels?: Labels];
type Gauge = [name: string, help: string, samples: Sample[]];

/** Prometheus refuses a file in which two samples have the same labels. */
function withDistinctNames(checks: CheckResult[]): CheckResult[] {
  const taken = new Set<string>();
  return checks.map((check) => {
    const base = mask(check.name);
    let name = base;
    for (let count = 2; taken.has(name); count++) name = `${base} #${count}`;
    taken.add(name);
    return { ...check, name };
  });
}

function gaugesOf(result: CanaryResult): Gauge[] {
  const { outcome, live } = result;
  const checks = withDistinctNames(result.checks);
  // A canary that did not look has no verdict, and a 0 would page someone on every deploy.
  const hasVerdict = outcome !== "busy" && outcome !== "interrupted";
  const expiries = checks.flatMap(({ name, certExpiresAt }): Sample[] =>
    certExpiresAt === null ? [] : [[Date.parse(certExpiresAt) / 1000, { check: name }]],
  );
  return [
    ["healthy", "1 if the canary found production healthy.", hasVerdict ? [[outcome === "healthy"]] : []],
    ["busy", "1 if another run was at work, so there is no verdict.", [[outcome === "busy"]]],
    ["outcome_info", "The canary's outcome.", [[1, { outcome }]]],
    ["drifted", "1 if the address is not where the journal says.", [[result.drifted]]],
    ["abandoned_run", "1 if a run was cut off and nobody is finishing it.", [[result.interrupted !== null]]],
    ["leftovers", "Things that should be gone and are not yet.", [[result.leftovers.length]]],
    ["live_info", "The live release.", live ? [[1, { version: live.version ?? "", release: live.id }]] : []],
    [
      "traffic_ratio",
      "The share of the traffic that a release has.",
      result.traffic.map(({ release, version, percent }) => [percent / 100, { version: version ?? "", release }]),
    ],
    ["check_passed", "1 if the check passed in the last round.", checks.map((c) => [c.passed, { check: c.name }])],
    ["check_latency_seconds", "How long the check took.", checks.map((c) => [c.latencyMs / 1000, { check: c.name }])],
    ["certificate_expiry_timestamp_seconds", "When the certificate that the check saw expires.", expiries],
    ["last_run_timestamp_seconds", "When the canary finished.", [[Math.floor(systemClock.date().getTime() / 1000)]]],
  ];
}

function formatLabels(labels: Labels): string {
  const escape = (value: string): string => value.replace(/["\\]/g, "\\$&").replace(/\r\n?|\n/g, "\\n");
  return Object.entries(labels)
    .map(([name, value]) => `${name}="${escape(mask(value))}"`)
    .join(",");
}

/** Prometheus wants all of a metric's samples together, whichever environments they are of. */
function formatMetrics(results: CanaryResult[]): string {
  const metrics = new Map<string, string>();
  for (const result of results) {
    const common = { app: result.app ?? "", environment: result.environment ?? "" };
    for (const [name, help, samples] of gaugesOf(result)) {
      const heading = `# HELP cutover_${name} ${help}\n# TYPE cutover_${name} gauge\n`;
      const lines = samples.map(
        ([value, own]) => `cutover_${name}{${formatLabels({ ...common, ...own })}} ${Number(value)}\n`,
      );
      if (lines.length > 0) metrics.set(name, (metrics.get(name) ?? heading) + lines.join(""));
    }
  }
  return [...metrics.values()].join("");
}

/** A reader sees the old file or the new one, never a part. Throws "metrics-unwritable". */
export async function writeMetrics(path: string, ...results: CanaryResult[]): Promise<void> {
  // The collector reads every name that ends in ".prom".
  const draft = `${path}.${systemClock.randomId(8)}.tmp`;
  try {
    await mkdir(dirname(path), { recursive: true });
    await writeFile(draft, formatMetrics(results), { flag: "wx", flush: true });
    await rename(draft, path);
  } catch (cause) {
    await rm(draft, { force: true }).catch(() => undefined);
    throw new CutoverError("metrics-unwritable", `The metrics could not be written to ${path}: ${messageOf(cause)}`, {
      hint: "Give --metrics-file a file in a folder that this user can write to.",
      cause,
    });
  }
}
