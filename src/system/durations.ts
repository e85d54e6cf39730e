// Parses and formats durations, such as "1m30s".

const SECOND = 1000;
const MINUTE = 60 * SECOND;
const HOUR = 60 * MINUTE;
const DAY = 24 * HOUR;

const UNITS: [names: RegExp, ms: number][] = [
  [/^(ms|msecs?|milliseconds?)$/i, 1],
  [/^(s|secs?|seconds?)$/i, SECOND],
  // A lone capital M is refused, because it could also mean months.
  [/^(m|[Mm]ins?|[Mm]inutes?)$/, MINUTE],
  [/^(h|hrs?|hours?)$/i, HOUR],
  [/^(d|days?)$/i, DAY],
  [/^(w|weeks?)$/i, 7 * DAY],
];

const PART = /(\d+(?:\.\d+)?|\.\d+)\s*([a-z]+)\s*/gi;

/**
 * Converts "500ms", "1.5m", "2 hours" or "1m30s" to milliseconds. Returns null for anything else, such as a number with
 * no unit.
 */
export function parseDuration(text: string): number | null {
  if (text.trim() === "" || text.trim().replace(PART, "") !== "") return null;
  let total = 0;
  for (const [, amount = "", name = ""] of text.matchAll(PART)) {
    const unit = UNITS.find(([names]) => names.test(name));
    if (!unit) return null;
    total += Number(amount) * unit[1];
  }
  return Math.round(total);
}

/** Formats a duration for people to read: "250ms", "4.2s", "3m 20s", "2d 4h". */
export function formatDuration(ms: number): string {
  if (ms < SECOND) return `${Math.max(0, Math.round(ms))}ms`;
  if (ms < MINUTE) return `${Math.floor(ms / 100) / 10}s`;
  if (ms < HOUR) return twoUnits(ms, [MINUTE, "m"], [SECOND, "s"]);
  if (ms < DAY) return twoUnits(ms, [HOUR, "h"], [MINUTE, "m"]);
  return twoUnits(ms, [DAY, "d"], [HOUR, "h"]);
}

function twoUnits(ms: number, [large, largeName]: [number, string], [small, smallName]: [number, string]): string {
  const rest = Math.floor((ms % large) / small);
  return `${Math.floor(ms / large)}${largeName}${rest === 0 ? "" : ` ${rest}${smallName}`}`;
}
