// One of the stacks that the config lists.
import type { StackContext } from "../../src/contracts/config.js";
import { CutoverError } from "../../src/contracts/errors.js";
import type { ProgramHost } from "../index.js";

export async function program(
  { name, context }: { name: string; context: StackContext },
  host: ProgramHost,
): Promise<unknown> {
  const stack = (await host.config()).stacks.find((one) => one.name === name);
  if (stack === undefined || stack.scope === "ref") {
    const hint = "The config must give the same stacks each time that it is loaded.";
    throw new CutoverError("program-missing", `the config has no program for the stack "${name}".`, { hint });
  }
  return host.supervise(() => stack.program(context));
}
