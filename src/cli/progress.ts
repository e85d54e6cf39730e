// Shows steps as they run: redrawn on a terminal, and as timestamped lines elsewhere.
import type { CutoverEvent } from "../contracts/events.js";
import { formatDuration } from "../system/durations.js";
import type { Channel } from "./channel.js";
import { clean, hang, oneLine, truncate, widthOf } from "./text.js";

export type FinishedStep = Extract<CutoverEvent, { type: "step-finished" }>;

/** Shows steps as they run. It cleans all the text that it is given, except a note's label. */
export interface Progress {
  start(title: string): void;
  update(detail: string): void;
  finish(step: FinishedStep): void;
  /** Prints lines that are not redrawn. */
  note(label: string, text: string): void;
  /** Stops showing the running step, to make way for other output. */
  stop(): void;
}

const FRAMES = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏";
const FRAME_MS = 100;
const ERASE = "\r\x1b[J";
/** Wide characters can overrun the counted width, and a line that wrapped could not be redrawn. */
const [WRAP_OFF, WRAP_ON] = ["\x1b[?7l", "\x1b[?7h"];
/** The columns taken by the spinner, the spaces around it and after the time, and the last column, which stays empty. */
const MARGINS = 5;
const SHORTEST_DETAIL = 12;
const TIME_WIDTH = 6;

/** For a terminal: one line for each step, redrawn while it runs. */
export class LiveProgress implements Progress {
  #step: { title: string; detail: string; startedAt: number; timer: NodeJS.Timeout } | null = null;

  constructor(private readonly terminal: Channel) {}

  start(title: string): void {
    this.stop();
    const timer = setInterval(() => this.draw(), FRAME_MS).unref();
    this.#step = { title: oneLine(title), detail: "", startedAt: performance.now(), timer };
    this.draw();
  }

  update(detail: string): void {
    if (this.#step) this.#step.detail = oneLine(detail);
  }

  finish({ title, ok, durationMs, detail, stopped }: FinishedStep): void {
    const { green, red, dim } = this.terminal.colors;
    this.stop();
    const text = `${oneLine(title)}${detail ? dim(` · ${oneLine(detail)}`) : ""}`;
    const time = dim(formatDuration(durationMs).padStart(TIME_WIDTH));
    const mark = ok ? green("✔") : stopped ? dim("–") : red("✖");
    this.terminal.write(hang(` ${mark} ${time} `, text, this.terminal.width));
  }

  note(label: string, text: string): void {
    const lines = clean(text).split("\n");
    this.terminal.write(ERASE + lines.map((line) => hang(`   ${label}`, line, this.terminal.width)).join(""));
    this.draw();
  }

  stop(): void {
    if (!this.#step) return;
    clearInterval(this.#step.timer);
    this.#step = null;
    this.terminal.write(ERASE);
  }

  private draw(): void {
    if (!this.#step) return;
    const { cyan, dim } = this.terminal.colors;
    const { title, detail, startedAt } = this.#step;
    const elapsedMs = performance.now() - startedAt;
    const time = (elapsedMs < 1000 ? "0s" : formatDuration(elapsedMs - (elapsedMs % 1000))).padStart(TIME_WIDTH);
    const room = this.terminal.width - MARGINS - time.length;
    // Where both do not fit, the title and the detail share the room.
    const wanted = detail === "" || room < 2 * SHORTEST_DETAIL ? "" : ` · ${detail}`;
    const head = truncate(title, Math.max(room - widthOf(wanted), Math.ceil(room / 2)));
    const frame = FRAMES.charAt(Math.floor(elapsedMs / FRAME_MS) % FRAMES.length);
    const line = ` ${cyan(frame)} ${dim(time)} ${head}${dim(truncate(wanted, room - widthOf(head)))}`;
    // The cursor rests at the line's start, so that erasing also works after the window is resized.
    this.terminal.write(`${ERASE}${WRAP_OFF}${line}${WRAP_ON}\r`);
  }
}

const TICK_MS = 1000;
const SHORTEST_GAP_MS = 2000;
/** A running step prints at least this often, because some CI runners end a job that stays silent. */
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

  finish({ title, ok, durationMs, detail, stopped }: FinishedStep): void {
    this.stop();
    const verdict = `${ok ? "done in" : stopped ? "stopped after" : "FAILED after"} ${formatDuration(durationMs)}`;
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
