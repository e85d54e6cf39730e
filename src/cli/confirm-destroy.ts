// The question that `cutover destroy` asks on a terminal.
import { createInterface } from "node:readline";
import type { Channel } from "./channel.js";
import { hang, oneLine } from "./text.js";

/** Lists what would go, and asks. Anything but a yes, such as Ctrl-C or the end of input, is a no. */
export function confirmDestroy(
  name: string,
  owned: string[],
  terminal: Channel,
  signal: AbortSignal,
): Promise<boolean> {
  const { bold } = terminal.colors;
  const list = owned.map((thing) => hang("  - ", oneLine(thing), terminal.width)).join("");
  const title = hang("", bold(`This destroys all that ${name} owns, for good:`), terminal.width);
  terminal.write(`${title}${list}Go on? [y/N] `);
  return new Promise((resolve) => {
    const reader = createInterface({ input: process.stdin, signal });
    reader.once("close", () => resolve(false));
    reader.once("line", (answer) => {
      resolve(/^y(es)?$/i.test(answer.trim()));
      reader.close();
    });
  });
}
