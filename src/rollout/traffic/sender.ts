// Sends this process's moves, and remembers when each call to the router ended. However a call ended, it may still land
// long afterwards.
import type { MoveAnswer, RouteRequest } from "../../contracts/platform.js";
import { canonicalJson } from "../model/layout.js";
import type { Split } from "../model/split.js";
import type { State } from "../model/state.js";
import type { World } from "../world.js";

/** "done": the router has reported the move done, and the journal does not have it yet. */
export type MoveStatus = "none" | "under way" | "done";

export class Sender {
  status: MoveStatus = "none";
  /** For each release, when the last call that may give it traffic ended, on the monotonic clock. */
  readonly sentAt = new Map<string, number>();
  lastMoveEndedAt = -Infinity;
  private longest: { switchKey: string; ms: number } | null = null;

  /** `cutBy` gives the signal that may cut a move short. */
  constructor(
    private readonly world: World,
    private readonly cutBy: () => AbortSignal,
  ) {}

  /**
   * How long the slowest move to the wanted split took, not counting refused ones. It is only measured with SSH, for
   * the hold.
   */
  tookMs(state: State): number | undefined {
    return this.longest?.switchKey === switchKey(state) ? this.longest.ms : undefined;
  }

  /** Sends the wanted split once. */
  async move(state: State, request: RouteRequest): Promise<MoveAnswer> {
    const { router, config, clock } = this.world;
    const startedAt = clock.now();
    this.status = "under way";
    try {
      const answer = await router.route(request, this.cutBy());
      this.status = answer.outcome === "done" ? "done" : "none";
      if (config.ssh && answer.outcome !== "refused") {
        const ms = Math.max(this.tookMs(state) ?? 0, Math.round(clock.now() - startedAt));
        this.longest = { switchKey: switchKey(state), ms };
      }
      return answer;
    } finally {
      this.lastMoveEndedAt = clock.now();
      this.mayLand(state.traffic.wanted);
    }
  }

  /** Call this when a try is over, and the journal has whatever came of it. */
  endTry(): void {
    this.status = "none";
  }

  /** Notes that a call which writes this split has just ended, and may still land. */
  mayLand(split: Split): void {
    for (const release of Object.keys(split)) this.sentAt.set(release, this.world.clock.now());
  }
}

function switchKey(state: State): string {
  return canonicalJson([state.switch?.id, state.traffic.wanted]);
}
