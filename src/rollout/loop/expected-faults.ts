// Keeps the faults that every good deploy meets, such as a refused connection while a machine boots, out of its progress.
import type { Clock } from "../../contracts/clock.js";

/** A wait during which faults are to be expected. */
export interface Wait {
  /** What the progress says in place of a fault. */
  words: string;
  /** A fault is news once the wait has lasted longer than this. */
  usualMs: number;
}

export const BOOT: Wait = { words: "waiting for the machine to boot", usualMs: 90_000 };
export const BOOT_AND_START: Wait = { words: "waiting for it to boot and start", usualMs: 180_000 };
export const LOGIN: Wait = { words: "waiting for the machine to answer", usualMs: 3000 };
export const START: Wait = { words: "waiting for it to start", usualMs: 30_000 };
export const MOVE: Wait = { words: "waiting for the move to take effect", usualMs: 15_000 };

/**
 * Begins a wait, and returns a function that gives the words to show for a fault. However short the deadline, a fault
 * that lasts is shown for the second half of it.
 */
export function expectFaults(clock: Clock, { words, usualMs }: Wait, deadlineMs: number): (fault: string) => string {
  const newsAt = clock.now() + Math.min(usualMs, deadlineMs / 2);
  return (fault) => (clock.now() < newsAt ? words : fault);
}
