// `cutover pulumi`: runs a Pulumi command on one of the environment's stacks, under the lease.
import { CutoverError, invalid } from "../contracts/errors.js";
import type { PulumiResult } from "../contracts/results.js";
import type { Conclusion } from "../rollout/index.js";
import { MACHINE, type State } from "../rollout/model/state.js";
import { addToHistory, type CommandContext } from "./command.js";

/** Each name that `cutover pulumi` takes, with the stack that it stands for. */
function stackAliases({ address, addressAttempt, shared, releases }: State): Map<string, string> {
  const aliases = new Map<string, string>();
  const addressStack = address?.stack ?? addressAttempt?.stack;
  if (addressStack) aliases.set("address", addressStack);
  for (const { name, stack } of shared) aliases.set(name, stack);
  for (const { id, role, stacks } of releases) {
    for (const { name, stack } of stacks) {
      const suffix = name === MACHINE ? "" : `/${name}`;
      if (role === "live" || role === "staged" || role === "standby") aliases.set(role + suffix, stack);
      if (role === "live" && name !== MACHINE && !aliases.has(name)) aliases.set(name, stack);
      aliases.set(id + suffix, stack);
    }
  }
  return aliases;
}

function resolveStack(state: State | null, given: string): string {
  const aliases = state ? stackAliases(state) : new Map<string, string>();
  const stack = aliases.get(given) ?? [...aliases.values()].find((name) => name === given);
  if (stack) return stack;
  const hint =
    aliases.size > 0
      ? `Choose from: ${[...aliases.keys()].join(", ")}.`
      : "It has none yet. Run `cutover deploy <version>`.";
  throw invalid("unknown-stack", `The environment has no stack "${given}".`, hint);
}

export async function pulumi(
  context: CommandContext,
  given: string,
  args: string[],
): Promise<Conclusion & Pick<PulumiResult, "exitCode" | "stdout">> {
  const { engine, emit, clock } = context.world;
  if (args.length === 0)
    throw invalid(
      "usage",
      "There is no Pulumi command to run.",
      `Put it after two dashes: \`cutover pulumi ${given} -- stack output\`.`,
    );
  resolveStack(await context.readCompatible(), given);

  return context.locked("pulumi", async (owner) => {
    const startedAt = clock.date();
    const stack = resolveStack(owner.state, given);
    // The command may change the stack, so the journal's copy of its outputs is dropped first.
    await owner.record({ type: "outputs-dropped", stack });
    let stdout = "";
    const exitCode = await engine.command(stack, args, {
      signal: owner.signal,
      onOutput(text, stream) {
        if (stream === "stdout") stdout += text;
        emit({ type: "command-output", stream, text });
      },
    });
    // The arguments stay out of the history, because they may be secret.
    const error =
      exitCode === 0 ? null : new CutoverError("pulumi-failed", `Pulumi exited with code ${exitCode}.`).report();
    await addToHistory(owner, `pulumi ${given}`, startedAt, error ? "error" : "ok", error?.message ?? null);
    return { outcome: error ? "error" : "ok", error, exitCode, stdout };
  });
}
