import type { Hook, HookContext } from "./config.js";

export interface HookRunner {
  /**
   * Runs a hook within its time limit, after ending what an earlier, cut-off try with the same key left on this host.
   * `onOutput` gets whole, masked lines. Returns the last of that output, or the string that a function returned.
   * Throws "hook-failed" with the output as diagnostics, or the signal's reason.
   */
  run(hook: Hook, context: HookContext, onOutput: (line: string) => void): Promise<string>;
}
