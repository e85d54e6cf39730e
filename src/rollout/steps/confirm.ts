// Rounds through the address after a switch: until it answers as the new holder, and then for the whole watch.
import type { CutoverError } from "../../contracts/errors.js";
import { formatDuration } from "../../system/durations.js";
import { label } from "../model/queries.js";
import type { Release } from "../model/state.js";
import { findDeath, probeAddress, type Verdict } from "../probe.js";
import { examFor } from "../proof.js";
import { rejection } from "./check.js";
import type { StepContext } from "./context.js";

/** A round that is cut short to fit `maxOutage` still gets this long. */
const SHORTEST_ROUND_MS = 500;

/** Rounds through the address, keeping count of how long it has been failing. */
class Traffic {
  outageMs = 0;
  private lastAt: number;

  constructor(
    private readonly context: StepContext,
    private readonly release: Release,
  ) {
    this.lastAt = context.world.clock.now();
  }

  get outageLeftMs(): number {
    return this.context.world.config.maxOutageMs - this.outageMs;
  }

  /** `isEarlier` is for a move that has yet to spread: the address answers, but as another version. */
  async round(): Promise<Verdict & { isEarlier: boolean }> {
    const { context, release } = this;
    const { config, clock } = context.world;
    const { checks, endpoint } = examFor(config, context.state, release);
    const limitMs = this.outageMs > 0 ? Math.max(SHORTEST_ROUND_MS, this.outageLeftMs) : Infinity;
    const capped = checks.map((check) => ({ ...check, timeoutMs: Math.min(check.timeoutMs, limitMs) }));
    const verdict = await probeAddress(context, release.version, { checks: capped, endpoint });
    const others = context.state.releases
      .map(({ version }) => version)
      .filter((version) => version !== release.version);
    const isEarlier =
      verdict.kind !== "passed" && verdict.results.some(({ version }) => version !== null && others.includes(version));
    const death = verdict.kind === "failed" ? await findDeath(context, release) : null;
    if (verdict.kind !== "passed" && !isEarlier) this.outageMs += clock.now() - this.lastAt;
    this.lastAt = clock.now();
    if (death || (verdict.kind === "fatal" && !isEarlier))
      throw await this.failure(`failed under traffic: ${death ?? verdict.reason}`);
    return { ...verdict, isEarlier };
  }

  pause(atMostMs = Infinity): Promise<void> {
    const { world, signal } = this.context;
    const outageCap = this.outageMs > 0 ? Math.max(0, this.outageLeftMs) : Infinity;
    return world.clock.sleep(Math.min(world.config.intervalMs, outageCap || Infinity, atMostMs), signal);
  }

  failure(what: string, code = "failed-under-traffic"): Promise<CutoverError> {
    return rejection(this.context, this.release, code, `${label(this.release)} ${what}.`);
  }
}

export async function confirm(context: StepContext, release: Release): Promise<void> {
  const { session, world, state } = context;
  const { clock, config } = world;
  await session.step("confirm", `Confirm ${label(release)} through the address`, async (progress) => {
    const traffic = new Traffic(context, release);
    const deadline = clock.now() + config.switchDeadlineMs;
    for (let streak = 0; ;) {
      const { kind, reason, isEarlier } = await traffic.round();
      streak = kind === "passed" ? streak + 1 : 0;
      if (streak >= config.passes) return `${streak}/${config.passes} rounds passed`;
      progress(kind === "passed" ? `${streak}/${config.passes} rounds passed` : reason);
      if (isEarlier && clock.now() >= deadline) {
        const what = `has the address, which still answered as another release after ${formatDuration(config.switchDeadlineMs)}: ${reason}`;
        throw await traffic.failure(what, "switch-not-seen");
      }
      if (kind !== "passed" && !isEarlier && traffic.outageLeftMs <= 0) {
        throw await traffic.failure(`failed through the address for ${formatDuration(traffic.outageMs)}: ${reason}`);
      }
      await traffic.pause();
    }
  });
  session.facts.add(`confirmed ${release.id} ${state.moves}`);
}

export async function watch(context: StepContext, green: Release): Promise<void> {
  const { session, world, state } = context;
  const { clock, config } = world;
  await session.step("watch", `Watch ${label(green)} for ${formatDuration(config.watchMs)}`, async (progress) => {
    const traffic = new Traffic(context, green);
    const end = clock.now() + config.watchMs;
    for (let rounds = 1, failures = 0, unbroken = 0; ; rounds++) {
      await traffic.pause(end > clock.now() ? end - clock.now() : Infinity);
      const { kind, reason } = await traffic.round();
      if (kind === "passed") traffic.outageMs = unbroken = 0;
      else [failures, unbroken] = [failures + 1, unbroken + 1];
      const tally = `${rounds - failures} of ${rounds} rounds passed`;
      // It ends on a passing round, so that success is what was seen last.
      if (kind === "passed" && clock.now() >= end) return tally;
      progress(kind === "passed" ? tally : reason);
      if (failures > config.failureLimit || (unbroken > 1 && traffic.outageLeftMs <= 0)) {
        throw await traffic.failure(`failed ${failures} of ${rounds} rounds under traffic. Last failure: ${reason}`);
      }
    }
  });
  session.facts.add(`watched ${green.id} ${state.moves}`);
}
