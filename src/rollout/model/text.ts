// Prepares text for the journal. Records are kept forever, so the output of an app or a hook is replaced by a marker.
import type { CutoverError } from "../../contracts/errors.js";
import { mask } from "../../system/secrets.js";
import { plainHash } from "./layout.js";

/** Records are read whole by every command, so one failure must not make them large. */
const TEXT_LIMIT = 4000;

export function journalText(text: string): string {
  const masked = mask(text);
  return masked.length <= TEXT_LIMIT
    ? masked
    : `${masked.slice(0, TEXT_LIMIT / 2)}\n…\n${masked.slice(-TEXT_LIMIT / 2)}`;
}

/** What stands in the journal for something that an app or a hook said. */
export function markerFor(quote: string): string {
  return `[output ${plainHash(quote).slice(0, 6)}]`;
}

/** The error's message, with a marker in place of each piece of output that it quotes. */
export function withoutQuotes({ message, quotes }: CutoverError): string {
  const longestFirst = quotes.toSorted((a, b) => b.length - a.length);
  return journalText(
    longestFirst.reduce((text, quote) => text.replaceAll(`: ${quote}`, `: ${markerFor(quote)}`), message),
  );
}
