// `cutover lock`: shows, sets or lifts a freeze. A freeze is recorded in the journal and outlasts the command, unlike
// the lease.
import type { LockOptions } from "../contracts/environment.js";
import { invalid } from "../contracts/errors.js";
import type { Conclusion } from "../rollout/index.js";
import { journalText } from "../rollout/model/text.js";
import { addToHistory, assertNotFrozen, type CommandContext } from "./command.js";
import { lockFields, type LockFields } from "./status.js";

async function freeze(context: CommandContext, message: string | undefined): Promise<void> {
  if (!message?.trim())
    throw invalid("reason-required", "A freeze needs a reason.", 'Run `cutover lock acquire -m "<reason>"`.');
  const reason = journalText(message);
  await context.locked("lock acquire", async (owner) => {
    if (owner.state.freeze?.reason === reason) return;
    assertNotFrozen(owner.state);
    await owner.record({ type: "frozen", reason, by: context.world.actor });
    await addToHistory(owner, "lock acquire", context.world.clock.date(), "ok", reason);
  });
}

async function thaw(context: CommandContext): Promise<void> {
  if (!(await context.read())?.freeze) {
    context.world.emit({ type: "info", message: "The environment is not frozen." });
    return;
  }
  await context.locked("lock release", async (owner) => {
    await owner.record({ type: "thawed" });
    await addToHistory(owner, "lock release", context.world.clock.date(), "ok", null);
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
