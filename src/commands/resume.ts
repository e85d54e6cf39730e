// `cutover resume`: finishes the open run, or any clean-up that is left.
import type { Conclusion } from "../rollout/index.js";
import { greenOf, isGoingBack } from "../rollout/model/queries.js";
import { assertSecretsSet } from "../system/unset-secrets.js";
import { assertNotFrozen, type CommandContext } from "./command.js";
import { carryOn } from "./runs.js";

export async function resume(context: CommandContext): Promise<Conclusion> {
  const { world } = context;
  const idle = (): void => world.emit({ type: "info", message: "No run is unfinished." });
  if (!(await context.readExisting())) {
    idle();
    return { outcome: "ok" };
  }
  const urgent = context.state !== null && isGoingBack(context.state);
  return context.locked(
    "resume",
    async (owner) => {
      const { run } = owner.state;
      if (!run) {
        idle();
        return owner.drive("tidy");
      }
      const goesForward = run.phase === "forward";
      if (goesForward && (run.command !== "rollback" || run.options.automatic)) assertNotFrozen(owner.state);
      // Try the passphrase first. A wrong one on this runner must not fail a run that another runner could finish.
      if (goesForward && !greenOf(owner.state)?.proven) await world.keyring.passphrase();
      if (goesForward && run.command !== "rollback" && run.command !== "destroy")
        assertSecretsSet(world.config, "checks", "hooks", ...(run.reach === "none" ? (["build"] as const) : []));
      return carryOn(owner);
    },
    { urgent },
  );
}
