// The hold: new connections to a machine wait while it is emptied of others, so that its address can move without loss.
import * as z from "zod";
import { CutoverError } from "../contracts/errors.js";
import type { Remote } from "../contracts/remote.js";
import { parseJson } from "../system/attempts.js";
import { systemClock } from "../system/clock.js";
import { UPSTREAMS } from "./proxy-config.js";
import type { Runner } from "./runner.js";
import { linesAfter, script } from "./script.js";
import HOLD from "./scripts/hold.sh" with { type: "text" };
import LIFT_HOLD from "./scripts/lift-hold.sh" with { type: "text" };
import WIND_DOWN from "./scripts/wind-down.sh" with { type: "text" };

/** For how long after the notice keep-alive stays off, so that the last check and the hold can follow. */
const CLOSING_MARGIN_MS = 30_000;
/** A connection that was accepted just before the hold gets this long to send its request, which a reload would discard. */
const HANDSHAKE_MS = 300;
/** The machine's clock is read in hundredths of a second. */
const CLOCK_SLACK_MS = 20;

/** A machine ignores a script whose turn is lower than one that it has seen. So a hold that lands after its lifting does nothing. */
const turnsOf = (id: number): { hold: number; lift: number } => ({ hold: 2 * id, lift: 2 * id + 1 });

const upstreams = z.array(z.object({ address: z.string(), num_requests: z.number() }));

function numberAfter(word: string, output: string): number | null {
  const text = linesAfter(word, output).at(-1);
  return text === undefined ? null : Number(text);
}

/** How many requests and connections hold.sh had to end. Null if it did not hold. */
export function countClosed(output: string): number | null {
  const underWay = (moment: string, address: string): number => {
    const counts = upstreams.safeParse(parseJson(linesAfter(moment, output)[0] ?? "")).data;
    return counts?.find((upstream) => upstream.address === address)?.num_requests ?? 0;
  };
  const closed = numberAfter("closed", output);
  if (closed === null) return null;
  return closed + underWay("before-reload", UPSTREAMS.upgraded) + underWay("before-cut", UPSTREAMS.plain);
}

export function holdCalls(runner: Runner): Pick<Remote, "windDown" | "hold" | "lift"> {
  /** For each machine, how far its clock is at least ahead of ours. */
  const clockLeads = new Map<string, number>();

  return {
    async windDown(host, { ports, noticeMs, onProgress }, signal) {
      const text = script(WIND_DOWN, {
        ports: ports.join(" "),
        notice_ms: noticeMs,
        keep_alive_off_ms: noticeMs + CLOSING_MARGIN_MS,
      });
      const onLine = (line: string): void => {
        const clock = numberAfter("clock", line);
        if (clock !== null) clockLeads.set(host.machine, clock - systemClock.now());
        onProgress(numberAfter("open", line));
      };
      const [program] = linesAfter("lacks", await runner.output(host, "closing connections", text, { signal, onLine }));
      if (program)
        throw new CutoverError(
          "no-hold",
          `Machine ${host.machine} has no \`${program}\`. Install nftables and iproute2 in its boot script.`,
        );
    },

    async hold(host, { id, ports, ms, boundMs, noticeMs, onProgress }, signal) {
      const text = script(HOLD, {
        turn: turnsOf(id).hold,
        ports: ports.join(" "),
        ends_at: Math.floor(systemClock.now() + ms + (clockLeads.get(host.machine) ?? 0)),
        longest_ms: Math.ceil(ms) + CLOCK_SLACK_MS,
        notice_ms: noticeMs,
        handshake_ms: Math.min(HANDSHAKE_MS, boundMs),
        bound_ms: boundMs,
      });
      const onLine = (line: string): void => onProgress(numberAfter("open", line));
      const closed = countClosed(await runner.output(host, "holding connections", text, { signal, onLine }));
      if (closed === null) throw new CutoverError("no-hold", `The hold reached machine ${host.machine} too late.`);
      return closed;
    },

    async lift(host, id, signal) {
      await runner.output(host, "lifting the hold", script(LIFT_HOLD, { turn: turnsOf(id).lift }), { signal });
    },
  };
}
