import type { Conclusion } from "../rollout/conclusion.js";
import { drive } from "../rollout/loop.js";
import { greenOf, isGoingBack } from "../rollout/model/queries.js";
import { assertSecretsSet } from "../system/unset-secrets.js";
import { assertNotFrozen, type Invocation } from "./command.js";
import { carryOn } from "./runs.js";

export async function resume(call: Invocation): Promise<Conclusion> {
  const { world } = call;
  const idle = (): void => world.emit({ type: "info", message: "No run is unfinished." });
  if (!(await call.readExisting())) {
    idle();
    return { outcome: "ok" };
  }
  const urgent = call.state !== null && isGoingBack(call.state);
  return call.locked(
    "resume",
    async (session) => {
      const { run } = session.state;
      if (!run) {
        idle();
        return drive(session, "tidy");
      }
      const goesForward = run.outcome === null && !run.failure;
      if (goesForward && (run.command !== "rollback" || run.options.automatic)) assertNotFrozen(session.state);
      // A wrong passphrase on this runner must not fail a run that another could finish.
      if (goesForward && !greenOf(session.state)?.proven) await world.keyring.passphrase();
      if (goesForward && run.command !== "rollback" && run.command !== "destroy")
        assertSecretsSet(world.config, "checks", "hooks", ...(run.handedOver ? [] : (["build"] as const)));
      return carryOn(session);
    },
    { urgent },
  );
}
