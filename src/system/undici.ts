// Import this file with `import()`: undici is large, and commands that send no request must not wait for it.
import { ownProcess } from "./stdio.js";

export { Agent, Client, EnvHttpProxyAgent } from "undici";

// V8 would optimise undici's WebAssembly parser at the first reply, and the process would wait 150 ms for that to exit.
if (ownProcess.isCli)
  process.getBuiltinModule("node:v8").setFlagsFromString("--no-wasm-dynamic-tiering --no-wasm-tier-up");
