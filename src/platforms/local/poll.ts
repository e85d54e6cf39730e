import { systemClock } from "../../system/clock.js";

const INTERVAL_MS = 20;

/** Whether `condition` came true within the time. */
export async function poll(
  condition: () => boolean | Promise<boolean>,
  timeoutMs: number,
  signal?: AbortSignal,
): Promise<boolean> {
  const deadline = systemClock.now() + timeoutMs;
  while (!(await condition())) {
    if (systemClock.now() >= deadline) return false;
    await systemClock.sleep(INTERVAL_MS, signal);
  }
  return true;
}
