import { formatDuration } from "../../system/durations.js";
import type { Channel } from "../output/channel.js";
import { hang, truncate, widthOf } from "../output/layout.js";
import { clean, oneLine } from "../output/safe-text.js";
import type { FinishedStep, Progress } from "./progress.js";

const FRAMES = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏";
const FRAME_MS = 100;
const ERASE = "\r\x1b[J";
/** Wide characters can overrun the counted width, and a line that wrapped could not be redrawn. */
const [WRAP_OFF, WRAP_ON] = ["\x1b[?7l", "\x1b[?7h"];
/** The spinner, the spaces around it and after the time, and the last column. */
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

  finish({ title, ok, durationMs, detail }: FinishedStep): void {
    const { green, red, dim } = this.terminal.colors;
    this.stop();
    const text = `${oneLine(title)}${detail ? dim(` · ${oneLine(detail)}`) : ""}`;
    const time = dim(formatDuration(durationMs).padStart(TIME_WIDTH));
    this.terminal.write(hang(` ${ok ? green("✔") : red("✖")} ${time} `, text, this.terminal.width));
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
