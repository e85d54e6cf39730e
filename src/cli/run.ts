import type { Opener } from "./invocation.js";
import { parse } from "./parse.js";

/** The whole program, which ends the process itself. Help and the version load nothing but the parser. */
export async function run(argv: string[], open: Opener): Promise<void> {
  // A reader that has gone away, as after `| head`, must not stop a deploy.
  for (const stream of [process.stdout, process.stderr]) stream.on("error", () => undefined);
  const invocation = parse(argv);
  if (invocation.answer && "text" in invocation.answer && !invocation.flags.json) {
    process.stdout.write(invocation.answer.text);
    return;
  }
  const { execute } = await import("./execute.js");
  await execute(invocation, open);
}
