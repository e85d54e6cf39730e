import { formatDuration } from "../../system/durations.js";
import type { Channel } from "../output/channel.js";
import { clean, oneLine } from "../output/safe-text.js";
import type { FinishedStep, Progress } from "./progress.js";

const TICK_MS = 1000;
const SHORTEST_GAP_MS = 2000;
/** Some runners end a job that stays silent. */
const LONGEST_GAP_MS = 30_000;

interface RunningStep {
  title: string;
  startedAt: number;
  detail: string;
  shown: { detail: string; at: number };
  timer: NodeJS.Timeout;
}

/** For CI and pipes: timestamped lines, which grow rarer as a step goes on. */
export class PlainProgress implements Progress {
  #step: RunningStep | null = null;

  constructor(private readonly log: Pick<Channel, "write">) {}

  start(title: string): void {
    this.stop();
    const now = performance.now();
    const timer = setInterval(() => this.tick(), TICK_MS).unref();
    this.#step = { title: oneLine(title), startedAt: now, detail: "", shown: { detail: "", at: now }, timer };
    this.note("", `${this.#step.title} ...`);
  }

  update(detail: string): void {
    if (this.#step) this.#step.detail = oneLine(detail);
    this.tick();
  }

  finish({ title, ok, durationMs, detail }: FinishedStep): void {
    this.stop();
    const verdict = `${ok ? "done in" : "FAILED after"} ${formatDuration(durationMs)}`;
    this.note("", `${oneLine(title)}: ${verdict}${detail ? ` (${oneLine(detail)})` : ""}`);
  }

  note(label: string, text: string): void {
    const time = new Date().toISOString().replace(/\.\d+/, "");
    for (const line of clean(text).split("\n")) this.log.write(`${time} ${label}${line}\n`);
  }

  stop(): void {
    clearInterval(this.#step?.timer);
    this.#step = null;
  }

  private tick(): void {
    if (!this.#step) return;
    const { title, startedAt, detail, shown } = this.#step;
    const now = performance.now();
    const gapForNews = shown.detail === "" ? 0 : Math.max(SHORTEST_GAP_MS, shown.at - startedAt);
    if (now - shown.at < Math.min(LONGEST_GAP_MS, detail === shown.detail ? Infinity : gapForNews)) return;
    this.#step.shown = { detail, at: now };
    this.note("", `${title}: ${detail || "still running"} (${formatDuration(now - startedAt)})`);
  }
}
