// `cutover lock`: a freeze, which outlasts the command. It is a fact in the journal, and not the lease.
import type { LockOptions } from "../contracts/environment.js";
import { invalid } from "../contracts/errors.js";
import { journalText } from "../rollout/diagnostics.js";
import type { Conclusion } from "../rollout/decision/step.js";
import { assertNotFrozen, note, type CommandContext } from "./command.js";
import { lockFields, type LockFields } from "./status.js";

async function freeze(context: CommandContext, message: string | undefined): Promise<void> {
  if (!message?.trim())
    throw invalid("reason-required", "A freeze needs a reason.", 'Run `cutover lock acquire -m "<reason>"`.');
  const reason = journalText(message);
  await context.locked("lock acquire", async (session) => {
    if (session.state.freeze?.reason === reason) return;
    assertNotFrozen(session.state);
    await session.record({ type: "frozen", reason, by: context.world.actor });
    await note(session, "lock acquire", context.world.clock.date(), "ok", reason);
  });
}

async function thaw(context: CommandContext): Promise<void> {
  if (!(await context.read())?.freeze) {
    context.world.emit({ type: "info", message: "The environment is not frozen." });
    return;
  }
  await context.locked("lock release", async (session) => {
    await session.record({ type: "thawed" });
    await note(session, "lock release", context.world.clock.date(), "ok", null);
  });
}

export async function lock(
  context: CommandContext,
  action: string,
  { message }: LockOptions,
): Promise<Conclusion & LockFields> {
  if (action === "acquire") await freeze(context, message);
  else if (action === "release") await thaw(context);
  else if (action !== "status") throw invalid("usage", `"${action}" is not one of status, acquire and release.`);
  return { outcome: "ok", ...(await lockFields(context)) };
}
