import { StringDecoder } from "node:string_decoder";
import { maskedLines, type MaskedStream } from "../../system/masked-stream.js";

/** Turns other code's writes into masked lines. It holds them all until released. */
export class LineBuffer {
  readonly #decoder = new StringDecoder();
  readonly #lines: MaskedStream;
  #held: string | null = "";

  constructor(onLine: (line: string) => void) {
    this.#lines = maskedLines(onLine);
  }

  add(chunk: Buffer): void {
    const text = this.#decoder.write(chunk);
    if (this.#held === null) this.#lines.write(text);
    else this.#held += text;
  }

  release(): void {
    const held = this.#held ?? "";
    this.#held = null;
    this.#lines.write(held);
  }

  end(): void {
    this.release();
    this.#lines.flush();
  }
}
