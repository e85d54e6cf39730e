/** Time and chance, injected so that a seed can replay a run. */
export interface Clock {
  /** Milliseconds on this process's monotonic clock. Every deadline uses it. */
  now(): number;
  /** Wall-clock time, for people to read and for expiry. */
  date(): Date;
  /** Rejects with the signal's reason as soon as it is aborted. */
  sleep(ms: number, signal?: AbortSignal): Promise<void>;
  /** Random lower-case hex digits. */
  randomId(length: number): string;
}
