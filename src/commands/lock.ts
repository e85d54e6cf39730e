// `cutover lock`: a freeze, which outlasts the command. It is a fact in the journal, and not the lease.
import type { LockOptions } from "../contracts/environment.js";
import { invalid } from "../contracts/errors.js";
import { journalText } from "../rollout/decision/failure.js";
import type { Conclusion } from "../rollout/conclusion.js";
import { assertNotFrozen, note, type Invocation } from "./command.js";
import { lockFields, type LockFields } from "./status.js";

async function freeze(call: Invocation, message: string | undefined): Promise<void> {
  if (!message?.trim())
    throw invalid("reason-required", "A freeze needs a reason.", 'Run `cutover lock acquire -m "<reason>"`.');
  const reason = journalText(message);
  await call.locked("lock acquire", async (session) => {
    if (session.state.freeze?.reason === reason) return;
    assertNotFrozen(session.state);
    await session.record({ type: "frozen", reason, by: call.world.actor });
    await note(session, "lock acquire", call.world.clock.date(), "ok", reason);
  });
}

async function thaw(call: Invocation): Promise<void> {
  if (!(await call.read())?.freeze) {
    call.world.emit({ type: "info", message: "The environment is not frozen." });
    return;
  }
  await call.locked("lock release", async (session) => {
    await session.record({ type: "thawed" });
    await note(session, "lock release", call.world.clock.date(), "ok", null);
  });
}

export async function lock(
  call: Invocation,
  action: string,
  { message }: LockOptions,
): Promise<Conclusion & LockFields> {
  if (action === "acquire") await freeze(call, message);
  else if (action === "release") await thaw(call);
  else if (action !== "status") throw invalid("usage", `"${action}" is not one of status, acquire and release.`);
  return { outcome: "ok", ...(await lockFields(call)) };
}
