// How long a command waits for what a move does not need: a lookup, a hook, the store.
import type { Clock } from "../contracts/clock.js";
import { after, type Deadline } from "../system/deadline.js";

export type Lookup = "holder" | "locate" | "find" | "tunnel";

/** For a lookup that the command can do without. */
export const BRIEF_MS = 5000;
/** Far more than any two hosts' wall clocks differ by. */
export const SKEW_MARGIN_MS = 10 * 60_000;
/** For a lookup that has already gone unanswered. */
const AGAIN = { briefMs: 500, otherwiseMs: 20_000 };
/** The least that the way back spends on all of them together, so that where all is well it skips none. */
const GRACE_MS = 2000;

export class Patience {
  /** The command has something better to do than to wait for a lookup. */
  isBrief = false;
  private hurry: { until: number; isCutShortIn: Deadline["leftMs"] } | null = null;
  private readonly unanswered = new Set<Lookup>();

  constructor(private readonly clock: Clock) {}

  /** Traffic is on its way back. */
  get isHurried(): boolean {
    return this.hurry !== null;
  }

  /** From now on, all waiting ends within `ms`, or sooner if `isCutShortIn` says so. */
  beginHurry(ms: number, isCutShortIn: Deadline["leftMs"]): void {
    this.hurry = { until: this.clock.now() + Math.max(ms, GRACE_MS), isCutShortIn };
  }

  endHurry(): void {
    this.hurry = null;
  }

  /** After a move has been tried, the next try may ask again how things stand. */
  renewGrace(): void {
    if (this.hurry) this.hurry.until = Math.max(this.hurry.until, this.clock.now() + GRACE_MS);
  }

  /** For one wait that would otherwise take up to `ms`. */
  upTo(ms: number): Deadline["leftMs"] {
    const ownLeftMs = after(this.clock, ms);
    return () => {
      const { hurry } = this;
      return Math.min(ownLeftMs(), hurry ? Math.min(hurry.until - this.clock.now(), hurry.isCutShortIn()) : Infinity);
    };
  }

  /** Null where only the call's own deadline applies. */
  forLookup(lookup: Lookup): Deadline["leftMs"] | null {
    const isBrief = this.isBrief || this.isHurried;
    if (this.unanswered.has(lookup)) return this.upTo(isBrief ? AGAIN.briefMs : AGAIN.otherwiseMs);
    return isBrief ? this.upTo(BRIEF_MS) : null;
  }

  note(lookup: Lookup, wasAnswered: boolean): void {
    this.unanswered[wasAnswered ? "delete" : "add"](lookup);
  }
}
