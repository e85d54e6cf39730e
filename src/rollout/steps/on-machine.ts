// What the steps that set up a service on a new machine have in common.
import type { Release, ServiceRecord } from "../model/state.js";
import { blame, type Allowance } from "../reach.js";
import type { Progress, StepContext } from "../session.js";

export const POLL_MS = 500;

export function allowance(
  { world }: StepContext,
  progress: Progress,
  limitMs = world.config.healthyDeadlineMs,
): Allowance {
  return { limitMs, progress };
}

export function note({ session }: StepContext, { id }: Release, changes: Partial<ServiceRecord>): Promise<void> {
  return session.record({ type: "service-changed", release: id, changes });
}

export function blaming(release: Release): (error: unknown) => never {
  return (error) => {
    throw blame(release, error);
  };
}
