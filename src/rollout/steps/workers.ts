// Starting and stopping a release's workers, and stopping all its containers before its machines go.
import { codeOf } from "../../contracts/errors.js";
import type { StepOf } from "../decision/step.js";
import type { Observation } from "../decision/view.js";
import { warnOfFault } from "../inspection.js";
import { label } from "../model/queries.js";
import type { ServiceRelease } from "../model/service.js";
import type { ServiceRecord } from "../model/state.js";
import { blame, BRIEFLY, change, MACHINE_GONE, onEach, type Allowance } from "../reach.js";
import { DONE, type StepContext } from "../session.js";

/** A worker that cannot start has usually exited by then, so even a short watch sees it. */
const FIRST_MOMENTS_MS = 2000;
/** A first try fails on a sound machine too, if the connection or the claim has been lost since it was last used. */
const RETRY_MS = { workers: 8000, shutDown: 3000 };

function timeToStop({ service }: ServiceRelease, retryMs: number): Allowance {
  return { limitMs: service.stopTimeoutMs + BRIEFLY.limitMs + retryMs, retryMs };
}

function unlessGone(error: unknown): void {
  if (codeOf(error) !== MACHINE_GONE) throw error;
}

export function setWorkers(
  context: StepContext,
  { release, areRunning, isOnTrial }: StepOf<"workers">,
): Promise<Observation> {
  const { session, world, signal } = context;
  const note = (workers: ServiceRecord["workers"]): Promise<void> =>
    session.record({ type: "service-changed", release: release.id, changes: { workers, obstacle: null } });
  const [name, verb] = areRunning ? ["start-workers", "Start"] : ["stop-workers", "Stop"];
  return session.step(name, `${verb} the workers of ${label(release)}`, async (progress) => {
    if (release.service.workers !== "unsure") await note("unsure");
    const allowance = { ...timeToStop(release, RETRY_MS.workers), progress };
    await onEach(release, (machine) =>
      change(context, release, machine, allowance, (host, own) => world.remote.setWorkers(host, areRunning, own)).catch(
        unlessGone,
      ),
    ).catch((error: unknown) => {
      throw blame(release, error);
    });
    await note(areRunning ? "running" : "stopped");
    const { watchMs } = world.config;
    if (isOnTrial && watchMs > 0) await world.clock.sleep(Math.max(0, FIRST_MOMENTS_MS - watchMs), signal);
    else if (areRunning && !isOnTrial) {
      await world.clock.sleep(FIRST_MOMENTS_MS, signal);
      await warnOfFault(context, release);
    }
    return [DONE];
  });
}

export function shutDown(context: StepContext, release: ServiceRelease): Promise<Observation> {
  const { session, world } = context;
  return session.step("shut-down", `Stop the containers of ${label(release)}`, async () => {
    const allowance = timeToStop(release, RETRY_MS.shutDown);
    await onEach(release, (machine) =>
      change(context, release, machine, allowance, (host, own) => world.remote.shutDown(host, own)).catch(unlessGone),
    );
    return [{ kind: "shut-down", release: release.id }];
  });
}
