// Waits for a new machine's first boot, and for its package manager. A green and a spare both need that before a pull.
import { CutoverError } from "../../contracts/errors.js";
import type { Machine } from "../../contracts/platform.js";
import type { Host } from "../../contracts/remote.js";
import { persistently } from "../../system/deadline.js";
import { formatDuration } from "../../system/durations.js";
import { faultError } from "../health/inspection.js";
import type { StepContext } from "../loop/step.js";
import { BootDeadline, FIRST_BOOT_FACTOR } from "../machines/boot-deadline.js";
import { blamed, blaming, changeOverSsh, overSsh } from "../machines/ssh.js";
import { label } from "../model/queries.js";
import type { Release } from "../model/state.js";
import type { Progress } from "../world.js";

const LONGEST_PAUSE_MS = 500;

export interface SetUpArgs {
  release: Release;
  /** The time limit for each call to a machine. */
  deadlineMs: number;
}

/** Waits for the user's boot script, which may set up what Docker needs, and may hold the package manager's lock. */
export async function awaitBoot(
  context: StepContext,
  { release: green, deadlineMs }: SetUpArgs,
  machine: Machine,
  progress: Progress,
): Promise<void> {
  const { clock, remote } = context.world;
  const deadline = new BootDeadline(clock, deadlineMs);
  for (let pauseMs = 50; ; pauseMs = Math.min(2 * pauseMs, LONGEST_PAUSE_MS)) {
    const { isBooted, waitsForVendor, doing, fault } = await overSsh(
      context,
      green,
      machine,
      { limitMs: deadlineMs, progress },
      (host, signal) => remote.inspect(host, signal),
    ).catch(blaming(green));
    if (fault) throw faultError(green, fault);
    if (isBooted) return;
    const news = doing ?? "still booting";
    progress(news);
    const late = deadline.count(waitsForVendor);
    if (late === "vendor") throw blamed(green, deadline.vendorFault());
    if (late) {
      const message = `${label(green)} did not finish booting within ${formatDuration(deadlineMs)}: ${news}.`;
      const hint = "Let the boot script end, or raise healthyDeadline.";
      throw new CutoverError("boot-failed", message, { outcome: "rejected", hint, quotes: [news] });
    }
    await clock.sleep(pauseMs, context.signal);
  }
}

/** Makes a call that installs Docker where it is missing. */
export function installOn<T>(
  context: StepContext,
  { release, deadlineMs }: SetUpArgs,
  { machine, progress }: { machine: Machine; progress: Progress },
  call: (host: Host, signal: AbortSignal) => Promise<T>,
): Promise<T> {
  const install = (): Promise<T> => changeOverSsh(context, release, machine, { limitMs: deadlineMs, progress }, call);
  // A machine's own first upgrade may hold the package manager's lock for longer than one deadline.
  const isWaiting = ({ code, transient }: CutoverError): boolean => code === "docker-failed" && transient;
  const lastTryAtMs = (FIRST_BOOT_FACTOR - 0.5) * deadlineMs;
  return persistently(context.world.clock, lastTryAtMs, context.signal, install, isWaiting).catch(blaming(release));
}
