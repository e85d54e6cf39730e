// Tracks until when each hold in the journal may make connections wait, on this command's own clock.
import type { Clock } from "../../../contracts/clock.js";
import type { Result } from "../../../contracts/results.js";
import { isDoneWithin } from "../../../system/deadline.js";
import { SKEW_MARGIN_MS } from "../../loop/limits.js";
import type { Hold, State } from "../../model/state.js";

export class Holds {
  /** The totals of the holds that this command took. */
  report: Pick<Result, "heldMs" | "closedConnections"> = {};
  /** Until this time, a move that was reported done may still be spreading through the cloud, so its hold stays on. */
  spreadBy = -Infinity;
  private readonly ends = new Map<number, number>();
  private readonly lifted = new Set<number>();
  private onEnd = (): void => undefined;

  constructor(private readonly clock: Clock) {}

  /**
   * When the hold ends at the latest. Another process's hold is taken to have begun when this process first read of it.
   */
  endOf(hold: Hold | undefined): number {
    if (!hold) return -Infinity;
    const isLongPast = this.clock.date().getTime() - Date.parse(hold.at) > hold.ms + SKEW_MARGIN_MS;
    const end = this.ends.get(hold.id) ?? (isLongPast ? -Infinity : this.clock.now() + hold.ms);
    this.ends.set(hold.id, end);
    return end;
  }

  leftMs(hold: Hold | undefined): number {
    return Math.max(0, this.endOf(hold) - this.clock.now());
  }

  endsBy(hold: Hold, time: number): void {
    this.ends.set(hold.id, Math.min(this.endOf(hold), time));
    this.onEnd();
  }

  /** Waits until the hold has been lifted or has run out. */
  async outlast(hold: Hold | undefined, signal: AbortSignal): Promise<void> {
    while (this.leftMs(hold) > 0)
      await isDoneWithin(this.clock, this.leftMs(hold), new Promise<void>((resolve) => (this.onEnd = resolve)), signal);
  }

  /** True only the first time, so that a hold is lifted once. */
  claimLifting({ id }: Hold): boolean {
    const isFirst = !this.lifted.has(id);
    this.lifted.add(id);
    return isFirst;
  }

  /**
   * Until when a connection to the address may be held. Every release's hold counts, because a move that was reported
   * done may not have spread yet.
   */
  endAtAddress({ releases }: State): number {
    return Math.max(-Infinity, ...releases.map(({ hold }) => this.endOf(hold)));
  }

  count(ms: number, closed: number): void {
    const { heldMs = 0, closedConnections = 0 } = this.report;
    this.report = { heldMs: heldMs + Math.round(ms), closedConnections: closedConnections + closed };
  }
}
