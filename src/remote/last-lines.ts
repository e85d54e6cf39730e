// The end of a log on a machine. Secrets are masked later, in the runner, which would not recognise one that was cut in
// two. So a cut on the machine may only fall between the lines that the program wrote.
import { JOURNALD_LINE_BYTES, withoutCutLine } from "../system/cut-lines.js";
import { lastLines } from "../system/printable.js";
import { sh } from "../system/sh.js";

/** Docker stores a longer line as several records, which `--tail` counts one by one. */
const DOCKER_RECORD_BYTES = 16 * 1024;

/** Given one record more than is wanted, it drops the first line, which may lack its start, with all of its pieces. */
const WHOLE_LINES = `
  { line[NR] = $0; records += int(length($0) / size) + 1 }
  END {
    first = 1
    if (records > wanted) for (first = 2; first <= NR && length(line[first - 1]) == ${JOURNALD_LINE_BYTES}; ) first++
    for (; first <= NR; first++) print line[first]
  }
`;

/** Defines `container_tail COUNT NAME` and `unit_tail COUNT NAME`. */
export const TAILS = sh`
  whole_lines() { LC_ALL=C awk -v wanted="$1" -v size="$2" ${WHOLE_LINES}; }
  container_tail() { docker logs --tail $(($1 + 1)) "$2" 2>&1 | whole_lines "$1" ${DOCKER_RECORD_BYTES}; }
  unit_tail() { journalctl --no-pager -q -o cat -n $(($1 + 1)) -u "$2" | whole_lines "$1" ${JOURNALD_LINE_BYTES + 1}; }
`;

const ENDING_BYTES = 16 * 1024;

/** Defines `ending_of FILE`, which prints the end of the file as one word, for `latestLine`. */
export const ENDING_OF = sh`ending_of() { tail -c ${ENDING_BYTES} "$1" | base64 -w 0; }`;

/** The last line that is there from its start to its end, masked. */
export function latestLine(ending: string): string {
  const bytes = Buffer.from(ending, "base64");
  const finished = bytes.toString("utf8", 0, bytes.lastIndexOf("\n") + 1);
  return lastLines(bytes.length < ENDING_BYTES ? finished : withoutCutLine(finished), 1);
}
