import { execFileSync } from "node:child_process";
import { createRequire } from "node:module";
import { availableParallelism, cpus, loadavg } from "node:os";

export interface Row {
  title: string;
  /** What `value` was worked out from. */
  measured: string;
  value: number;
  unit?: string;
  /** The most that `value` may be. Unset for a figure that is only published. */
  target?: number;
  /** The least, for a figure that shows that the measure can see a fault. */
  least?: number;
}

export function median(values: number[]): number {
  const sorted = values.toSorted((a, b) => a - b);
  return (sorted[Math.floor((sorted.length - 1) / 2)] + sorted[Math.floor(sorted.length / 2)]) / 2;
}

export function ratio(title: string, ours: number[], baseline: number[], target?: number, unit = "ms"): Row {
  const [over, under] = [median(ours), median(baseline)];
  return { title, measured: `${Math.round(over)} / ${Math.round(under)} ${unit}`, value: over / under, target };
}

export function holds({ value, target, least }: Row): boolean | null {
  if (least !== undefined) return value >= least;
  return target === undefined ? null : value <= target;
}

/** In Markdown. */
export function table(rows: Row[]): string {
  const cells = rows.map((row) => {
    const show = (value: number) => [Number(value.toPrecision(3)), row.unit].join(" ").trim();
    const verdict =
      holds(row) === null
        ? ["", ""]
        : [row.least ? `(at least ${row.least})` : show(row.target), holds(row) ? "yes" : "NO"];
    return [row.title, row.measured, show(row.value), ...verdict];
  });
  const head = ["Measure", "Measured", "Result", "At most", "Holds"];
  const widths = head.map((_, column) => Math.max(...[head, ...cells].map((line) => line[column].length)));
  return [head, widths.map((width) => "-".repeat(width)), ...cells]
    .map((line) => `| ${line.map((cell, column) => cell.padEnd(widths[column])).join(" | ")} |`)
    .join("\n");
}

export function hardware(): string {
  const cli = execFileSync("pulumi", ["version"], { encoding: "utf8" }).trim();
  const sdk = createRequire(import.meta.url)("@pulumi/pulumi/package.json").version;
  const cores = `${availableParallelism()} cores of ${cpus()[0]?.model}, load ${loadavg()[0].toFixed(1)}`;
  return `${cores}, ${process.platform}, Node ${process.version}, Pulumi CLI ${cli} and SDK ${sdk}`;
}
