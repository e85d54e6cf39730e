// The interface through which the rollout runs users' hooks.
import type { Hook, HookContext } from "./config.js";

export interface HookRunner {
  /**
   * Runs a hook within its time limit. If an earlier try with the same key was cut off, the processes that it left on
   * this host are ended first. `onOutput` gets whole, masked lines. Returns the end of that output, or the string that
   * a function returned. Throws "hook-failed" with the output as diagnostics, or the signal's reason.
   */
  run(hook: Hook, context: HookContext, onOutput: (line: string) => void): Promise<string>;
}
