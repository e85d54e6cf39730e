// Reads one of ssh's pipes. execa's own buffer does not fit: it keeps the start of a long output, and we need the end.
import type { Readable } from "node:stream";
import { StringDecoder } from "node:string_decoder";
import { ifPossible } from "../system/attempts.js";
import { withoutCutLine } from "../system/cut-lines.js";
import { MaskedStream } from "../system/masked-stream.js";
import { roomToPrint } from "../system/stdio.js";

const LONGEST_OUTPUT = 2 ** 20;

export interface Output {
  /** It is not masked. Of a long output, only the last whole lines are kept. */
  text: string;
  isUtf8: boolean;
}

interface Listeners {
  /** Gets the masked text as it comes, no faster than it can be printed. */
  onText?: ((text: string) => void) | undefined;
  /** Gets the bytes as they are. No text is then kept or passed on. */
  onBytes?: ((bytes: Uint8Array) => void) | undefined;
}

/** The result fills up as the pipe is read. */
export function readOutput(pipe: Readable | null, { onText, onBytes }: Listeners): Output {
  const output = { text: "", isUtf8: true };
  const masked = onText && new MaskedStream(onText);
  const decoder = new StringDecoder();
  const validator = new TextDecoder("utf-8", { fatal: true });
  let isInCutLine = false;

  /** `bytes` is undefined at the end of the output. */
  function take(bytes?: Buffer): void {
    const chunk = bytes ? decoder.write(bytes) : decoder.end();
    output.isUtf8 &&= ifPossible(() => validator.decode(bytes, { stream: bytes !== undefined })) !== undefined;
    output.text += chunk;
    if (isInCutLine || output.text.length > LONGEST_OUTPUT) {
      const end = output.text.slice(-LONGEST_OUTPUT);
      isInCutLine = !end.includes("\n");
      output.text = withoutCutLine(end);
    }
    masked?.write(chunk);
  }

  pipe?.on("end", () => {
    take();
    masked?.flush();
  });
  pipe?.on("data", (bytes: Buffer) => {
    if (onBytes) onBytes(bytes);
    else take(bytes);
    if (!masked) return;
    pipe.pause();
    void roomToPrint(undefined, Infinity).then(() => pipe.resume());
  });
  return output;
}
