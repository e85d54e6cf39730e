import { StringDecoder } from "node:string_decoder";

/** Passes on whole lines only, so that a secret written in pieces is still masked. It holds them all until released. */
export class LineBuffer {
  readonly #decoder = new StringDecoder();
  #pending = "";
  #isHeld = true;

  constructor(private readonly emit: (lines: string) => void) {}

  add(chunk: Buffer): void {
    this.#pending += this.#decoder.write(chunk);
    if (!this.#isHeld && chunk.includes("\n")) this.release();
  }

  release(): void {
    this.#isHeld = false;
    const end = this.#pending.lastIndexOf("\n");
    if (end === -1) return;
    const lines = this.#pending.slice(0, end).replace(/\r$/, "");
    this.#pending = this.#pending.slice(end + 1);
    this.emit(lines);
  }

  end(): void {
    if (this.#pending !== "" && !this.#pending.endsWith("\n")) this.#pending += "\n";
    this.release();
  }
}
