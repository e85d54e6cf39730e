import { setTimeout as sleep } from "node:timers/promises";

/** Polls until `probe` returns something truthy, and returns that. */
export async function until<T>(what: string, probe: () => T | Promise<T>, timeoutMs = 90_000): Promise<NonNullable<T>> {
  const deadline = performance.now() + timeoutMs;
  for (;;) {
    const value = await probe();
    if (value) return value;
    if (performance.now() > deadline) throw new Error(`Gave up waiting until ${what}`);
    await sleep(20);
  }
}
