// The first SSH to a release's machines.
import { persistently } from "../../system/deadline.js";
import type { Observation } from "../decision/view.js";
import { label, releaseOf, withRole } from "../model/queries.js";
import type { Release } from "../model/state.js";
import { BRIEFLY, MACHINE_GONE, onEach, reach } from "../reach.js";
import { DONE, type StepContext } from "../session.js";
import { aside } from "../world.js";
import { allowance, blaming } from "./on-machine.js";

/** Blue is called on around the switch, when time is dearer than during green's boot. */
function claimMeanwhile({ session, world }: StepContext, blue: Release | undefined): void {
  const [machine] = blue?.ssh ? blue.machines : [];
  if (!blue || !machine) return;
  reach(aside(session), blue, machine, BRIEFLY, (host, signal) => world.remote.claim(host, signal)).catch(
    () => undefined,
  );
}

/** The key in the user data is replaced by one that never leaves the machine. Both are accepted in between. */
export function connect(context: StepContext, green: Release): Promise<Observation> {
  const { session, world, signal } = context;
  const { remote, clock, router } = world;
  return session.step("connect", `Connect to ${label(green)}`, async (progress) => {
    const within = allowance(context, progress);
    claimMeanwhile(context, withRole(session.state, "live"));
    const now = (): Release => releaseOf(session.state, green.id);
    const keys = await onEach(green, async (machine) => {
      const makeKey = (): Promise<string> =>
        reach(context, now(), machine, within, (host, own) => remote.makeHostKey(host, own));
      // A cloud may not yet list a machine that it has just created.
      const key = await persistently(clock, router.readLagMs, signal, makeKey, ({ code }) => code === MACHINE_GONE);
      return { type: "host-key", release: green.id, machine: machine.id, key } as const;
    }).catch(blaming(green));
    for (const entry of keys) await session.record({ ...entry, isInUse: false });
    await onEach(green, (machine) =>
      reach(context, now(), machine, within, (host, own) => remote.useHostKey(host, own)),
    ).catch(blaming(green));
    for (const entry of keys) await session.record({ ...entry, isInUse: true });
    return [DONE];
  });
}
