const AFTER_MS = 1000;

/**
 * On a large machine V8 lets the heap grow to four times what is in use before it collects, and a long watch or a
 * flood of output fills all of that. Short commands are spared, because a changed flag voids cached bytecode.
 */
export function keepHeapSmall(): void {
  setTimeout(() => {
    const { setFlagsFromString } = process.getBuiltinModule("node:v8");
    setFlagsFromString("--heap-growing-percent=50");
    // Our own bytecode is saved at exit, and is valid only under the flags of that moment.
    process.prependOnceListener("exit", () => setFlagsFromString("--heap-growing-percent=0"));
  }, AFTER_MS).unref();
}
