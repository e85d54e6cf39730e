import { setMaxListeners } from "node:events";

/**
 * Gives `work` a controller that aborts with any of `sources`, until the work is over. This stands in for
 * `AbortSignal.any`, where a long-lived source keeps a trace of every signal made from it, and a signal that has a
 * listener is never collected.
 */
export async function following<T>(
  sources: AbortSignal[],
  work: (controller: AbortController) => Promise<T>,
): Promise<T> {
  const controller = new AbortController();
  const follow = (): void => {
    const aborted = sources.find((source) => source.aborted);
    if (aborted) controller.abort(aborted.reason);
  };
  for (const source of sources) {
    // All the checks of a round listen at once, which Node would report as a leak.
    setMaxListeners(Infinity, source);
    source.addEventListener("abort", follow);
  }
  follow();
  try {
    return await work(controller);
  } finally {
    for (const source of sources) source.removeEventListener("abort", follow);
  }
}
