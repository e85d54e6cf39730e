/** Progress, for whoever shows it. All text is masked. Steps run one at a time, and every one that starts finishes. */
export type CutoverEvent =
  /** `step` is a stable name, such as "check"; `title` is for people: "Check 1.4.2 at its own address". */
  | { type: "step-started"; step: string; title: string }
  /** The latest news of the running step, replacing the last: "3/5 rounds passed". */
  | { type: "step-progress"; step: string; detail: string }
  | { type: "step-finished"; step: string; title: string; ok: boolean; durationMs: number; detail: string | null }
  | { type: "info"; message: string }
  /** Also collected in the result's `warnings`. */
  | { type: "warning"; message: string }
  /** One line from a hook. */
  | { type: "hook-output"; hook: string; line: string }
  /** One line from Pulumi during a step. */
  | { type: "engine-output"; line: string }
  /** Raw text from `cutover pulumi`, `logs`, `exec` or `ssh`. With `raw`, `bytes` stands in for it. */
  | { type: "command-output"; stream: "stdout" | "stderr"; text: string; bytes?: Uint8Array };

export type EventListener = (event: CutoverEvent) => void;
