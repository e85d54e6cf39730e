// The hold: new connections to a machine wait while it is emptied of others, so that its address can move without loss.
import * as z from "zod";
import { CutoverError } from "../contracts/errors.js";
import type { JsonObject } from "../contracts/json.js";
import type { HoldCalls } from "../contracts/remote.js";
import { parseJson } from "../system/attempts.js";
import { systemClock } from "../system/clock.js";
import { UPSTREAMS } from "./proxy-config.js";
import type { Runner } from "./runner.js";
import { linesAfter, script } from "./script.js";
import HOLD from "./scripts/hold.sh" with { type: "text" };

/** For how long after a wind-down keep-alive stays off, so that the last check and the hold can follow. */
const CLOSING_MARGIN_MS = 30_000;
/** The machine's clock may run a little slower than ours. */
const CLOCK_SLACK_MS = 20;

/** A machine ignores a script whose turn is lower than one that it has seen. So a hold that lands after its lifting does nothing. */
const turnsOf = (id: number): { hold: number; lift: number } => ({ hold: 2 * id, lift: 2 * id + 1 });

const windDownState = z.object({ open: z.number(), isAnswering: z.boolean().nullable(), clock: z.number() });

function scriptFor(action: "suspend-keep-alive" | "wind-down" | "hold" | "lift", order: JsonObject): string {
  return script(HOLD, { action, order: JSON.stringify({ ...order, appAddress: UPSTREAMS.plain }) });
}

export function holdCalls(runner: Runner): HoldCalls {
  /** For each machine, how far its clock is at least ahead of ours. */
  const clockLeads = new Map<string, number>();

  return {
    async suspendKeepAlive(host, ms, signal) {
      await runner.output(host, "setting keep-alive", scriptFor("suspend-keep-alive", { ms }), { signal });
    },

    async windDown(host, { onProgress, ...order }, signal) {
      const text = scriptFor("wind-down", { ...order, keepAliveOffMs: CLOSING_MARGIN_MS });
      let lead = -Infinity;
      const onLine = (line: string): void => {
        const state = windDownState.safeParse(parseJson(linesAfter("state", line)[0] ?? "")).data;
        if (!state) return;
        // The line that was quickest to arrive gives the best measure.
        lead = Math.max(lead, state.clock - systemClock.now());
        clockLeads.set(host.machine, lead);
        onProgress({ open: state.open, isAnswering: state.isAnswering ?? undefined });
      };
      const [program] = linesAfter("lacks", await runner.output(host, "closing connections", text, { signal, onLine }));
      if (program)
        throw new CutoverError(
          "no-hold",
          `Machine ${host.machine} has no \`${program}\`. Install nftables and iproute2 in its boot script.`,
        );
    },

    async hold(host, { id, ports, ms, boundMs, noticeMs, onProgress }, signal) {
      const now = systemClock.now() + (clockLeads.get(host.machine) ?? 0);
      const times = { endsAt: now + ms, cutAt: now + boundMs, longestMs: ms + CLOCK_SLACK_MS };
      const text = scriptFor("hold", { turn: turnsOf(id).hold, ports, noticeMs, ...times });
      const onLine = (line: string): void => onProgress({ open: Number(linesAfter("open", line)[0] ?? 0) });
      const [closed] = linesAfter("closed", await runner.output(host, "holding connections", text, { signal, onLine }));
      if (closed === undefined) throw new CutoverError("no-hold", `The hold reached machine ${host.machine} too late.`);
      return Number(closed);
    },

    async lift(host, id, signal) {
      await runner.output(host, "lifting the hold", scriptFor("lift", { turn: turnsOf(id).lift }), { signal });
    },
  };
}
