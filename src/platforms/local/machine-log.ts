// A machine's output: masked before it reaches the disk, and bounded in size.
import { appendFileSync, renameSync } from "node:fs";
import { readFile } from "node:fs/promises";
import { join } from "node:path";
import type { Readable } from "node:stream";
import { MaskedStream } from "../../system/masked-stream.js";
import { mask } from "../../system/secrets.js";

const FILE_BYTES = 4 * 2 ** 20;
const TAIL_LINES = 20;
const TAIL_CHARACTERS = 4000;

function logFiles(folder: string): [older: string, newer: string] {
  return [join(folder, "output.old.log"), join(folder, "output.log")];
}

export function saveOutput(folder: string, streams: Readable[]): void {
  const [older, newer] = logFiles(folder);
  let size = 0;
  const save = (text: string): void => {
    try {
      if (size > FILE_BYTES) {
        size = 0;
        renameSync(newer, older);
      }
      appendFileSync(newer, text, { mode: 0o600 });
      size += Buffer.byteLength(text);
    } catch {
      // A full disk loses output, but must not stop the app.
    }
  };
  for (const stream of streams) {
    const masked = new MaskedStream(save);
    stream.setEncoding("utf8").on("data", (chunk: string) => masked.write(chunk));
    stream.on("end", () => masked.flush());
  }
}

export async function lastLines(folder: string): Promise<string> {
  const parts = await Promise.all(logFiles(folder).map((file) => readFile(file, "utf8").catch(() => "")));
  return mask(parts.join("")).trimEnd().slice(-TAIL_CHARACTERS).split("\n").slice(-TAIL_LINES).join("\n");
}
