import { knownSecrets, mask } from "../system/secrets.js";

const LONGEST_LINE = 64 * 1024;
/** In a URL, one character of a secret can take nine. */
const LONGEST_SPELLING_FACTOR = 9;

export interface LineSplitter {
  write: (chunk: string) => void;
  end: () => void;
}

/** Turns chunks into whole lines, so that a secret which spans two chunks can be masked. */
export function splitLines(onLine: (line: string) => void): LineSplitter {
  let pending = "";
  return {
    write(chunk) {
      // A lone CR ends a line of a progress bar. One at the very end may be half of a CRLF.
      const lines = (pending + chunk).split(/\r?\n|\r(?!$)/);
      pending = lines.pop() ?? "";
      for (const line of lines) onLine(line);
      if (pending.length <= LONGEST_LINE) return;
      // An endless line is passed on in pieces, less an end that might be the start of a secret.
      const held = Math.max(0, ...knownSecrets().map(({ length }) => length * LONGEST_SPELLING_FACTOR));
      const masked = mask(pending);
      const cut = Math.max(0, masked.length - held);
      pending = masked.slice(cut);
      if (cut > 0) onLine(masked.slice(0, cut));
    },
    end() {
      if (pending !== "") onLine(pending.replace(/\r$/, ""));
      pending = "";
    },
  };
}
