import type { CutoverEvent } from "../../contracts/events.js";

export type FinishedStep = Extract<CutoverEvent, { type: "step-finished" }>;

/** Shows steps as they run. It cleans all the text that it is given, except a note's label. */
export interface Progress {
  start(title: string): void;
  update(detail: string): void;
  finish(step: FinishedStep): void;
  /** Lines that stay. */
  note(label: string, text: string): void;
  /** Stops showing the running step, to make way for other output. */
  stop(): void;
}
