/** The source of time and randomness. It is injected, so that the simulation can replay a run from a seed. */
export interface Clock {
  /** Milliseconds on this process's monotonic clock. Every deadline uses it. */
  now(): number;
  /** Wall-clock time, for times that people read and for expiry dates. */
  date(): Date;
  /** Rejects with the signal's reason as soon as it is aborted. */
  sleep(ms: number, signal?: AbortSignal): Promise<void>;
  /** Random lower-case hex digits. */
  randomId(length: number): string;
}
