// Makes the first SSH connection to a release's machines, and replaces the host key from the user data with one that
// never leaves the machine.
import { persistently } from "../../system/deadline.js";
import { BOOT } from "../loop/expected-faults.js";
import { defineStep, type StepContext } from "../loop/step.js";
import { label, releaseOf } from "../model/queries.js";
import type { Release } from "../model/state.js";
import { blaming, onEach, overSsh, type Allowance } from "./ssh.js";

export const connectStep = defineStep<{ release: Release; deadlineMs: number }, null>({
  name: "connect",
  perform: (context, { release: green, deadlineMs }) =>
    context.show("connect", `Connect to ${label(green)}`, async (progress) => {
      await replaceHostKeys(context, green, { limitMs: deadlineMs, progress, wait: BOOT });
      return [null];
    }),
  respond: () => [],
  describe: () => null,
  predict: ({ release }) => ({
    found: null,
    records: release.machines.map(({ id }) => ({
      type: "host-key",
      release: release.id,
      machine: id,
      key: "",
      isInUse: true,
    })),
  }),
});

/**
 * The old and the new key are both accepted between the two records, so a kill at any point leaves the machine
 * reachable.
 */
async function replaceHostKeys(context: StepContext, green: Release, within: Allowance): Promise<void> {
  const { remote, clock, router } = context.world;
  const now = (): Release => releaseOf(context.state, green.id);
  const keys = await onEach(green, async (machine) => {
    const makeKey = (): Promise<string> =>
      overSsh(context, now(), machine, within, (host, own) => remote.makeHostKey(host, own));
    // A cloud may not yet list a machine that it has just created.
    const key = await persistently(
      clock,
      router.readLagMs,
      context.signal,
      makeKey,
      ({ code }) => code === "machine-gone",
    );
    return { type: "host-key", release: green.id, machine: machine.id, key } as const;
  }).catch(blaming(green));
  for (const entry of keys) await context.record({ ...entry, isInUse: false });
  await onEach(green, (machine) =>
    overSsh(context, now(), machine, within, (host, own) => remote.useHostKey(host, own)),
  ).catch(blaming(green));
  for (const entry of keys) await context.record({ ...entry, isInUse: true });
}
