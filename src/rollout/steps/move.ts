// One send of a move, and seeing what came of it. If the address has not arrived, the decision asks for another.
import { CutoverError } from "../../contracts/errors.js";
import type { MoveAnswer } from "../../contracts/platform.js";
import { formatDuration } from "../../system/durations.js";
import { sentFact } from "../decision/traffic.js";
import { addressOf, certain, label, withRole } from "../model/queries.js";
import type { Release } from "../model/state.js";
import { readHolder } from "../observe.js";
import { addressStackName } from "../layout.js";
import type { StepContext } from "./context.js";

const POLL_MS = 500;
const FIRST_RETRY_MS = 1000;
const LONGEST_RETRY_MS = 15_000;

async function send({ session, world, state }: StepContext, to: Release): Promise<MoveAnswer> {
  const { environmentId } = state;
  await session.record({ type: "move-sent", to: to.id });
  // No cloud takes a fencing token, so this is as near to one as a move can get.
  await session.lease.renew();
  const addressStack = addressStackName(world.config, state);
  const request = {
    environmentId,
    address: addressOf(state),
    addressStack,
    to: certain(to.machines[0], `machine for ${to.id}`),
  };
  try {
    return await world.platform.move(request, session.signal);
  } finally {
    session.moments.set(`sent to ${to.id}`, world.clock.now());
  }
}

async function arrives(context: StepContext, to: Release, withinMs: number): Promise<boolean> {
  const { clock } = context.world;
  const deadline = clock.now() + withinMs;
  for (;;) {
    const holder = await readHolder(context);
    if (holder.kind === "release" && holder.id === to.id) return true;
    if (clock.now() >= deadline) return false;
    await clock.sleep(Math.min(POLL_MS, deadline - clock.now()), context.signal);
  }
}

export async function move(context: StepContext, to: Release): Promise<void> {
  const { session, world, state, signal } = context;
  const { clock, config, platform } = world;
  const open = certain(state.switch, "switch");
  const { id, purpose, sends } = open;
  const begunAt = session.moments.get(`switch ${id}`) ?? clock.now();
  session.moments.set(`switch ${id}`, begunAt);
  session.facts.delete(`just passed ${to.id} ${state.moves}`);
  const leftMs = (): number => begunAt + config.switchDeadlineMs - clock.now();
  const hint = "Check the cloud's status and the credentials, and run the command again.";

  await session.step(
    purpose === "forward" ? "switch" : "switch-back",
    `Move the address ${purpose === "forward" ? "" : "back "}to ${label(to)}`,
    async (progress) => {
      const answer = await send(context, to);
      session.facts.add(sentFact(state, open));
      if (answer.outcome === "done") {
        if (platform.holder && !(await arrives(context, to, leftMs()))) {
          const message = `The move to ${label(to)} was reported done, but the address was not seen there within ${formatDuration(config.switchDeadlineMs)}.`;
          throw new CutoverError("move-not-seen", message, {
            hint,
            outcome: withRole(state, "live") ? "rolled-back" : "error",
          });
        }
        await session.record({ type: "moved", to: to.id });
        return null;
      }
      progress(answer.reason);
      if (answer.outcome === "refused") await session.record({ type: "move-refused", to: to.id });
      // Only the holder itself can show that no move was needed.
      if (state.holder === to.id && (platform.holder || purpose !== "repair")) return answer.reason;
      const backoffMs = Math.min(FIRST_RETRY_MS * 2 ** sends, LONGEST_RETRY_MS);
      const retryMs = answer.outcome === "refused" ? answer.retryAfterMs : Math.max(backoffMs, platform.readLagMs);
      const isLast = retryMs === null || retryMs >= leftMs();
      if (answer.outcome === "unknown" && platform.holder) {
        if (await arrives(context, to, Math.min(retryMs ?? 0, leftMs()))) {
          await session.record({ type: "moved", to: to.id });
          return null;
        }
      } else if (!isLast) {
        await clock.sleep(retryMs, signal);
      }
      if (isLast)
        throw new CutoverError("move-failed", `The address could not be moved to ${label(to)}: ${answer.reason}`, {
          hint,
        });
      return `not yet: ${answer.reason}`;
    },
  );
}
