import type { ChildProcess } from "node:child_process";

const LAST_OUTPUT_MS = 2000;

/** execa waits until a process's pipes have closed, and something that the process started may hold them open for ever. */
export function closePipesAfterExit(child: ChildProcess): void {
  child.once("exit", () => {
    const timer = setTimeout(() => {
      child.stdout?.destroy();
      child.stderr?.destroy();
    }, LAST_OUTPUT_MS);
    child.once("close", () => clearTimeout(timer));
  });
}
