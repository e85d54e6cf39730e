import { createRequire } from "node:module";

/** `start` listens, and logs its port for the engine to read. */
export async function listenForEngine(start) {
  // A Node that is too old to run TypeScript is also too old to need the relay.
  if (!process.features.typescript) return start();
  const { serveBehindRelay } = await import("../../../src/platforms/local/plugin-relay.ts");
  return serveBehindRelay(start);
}

/** Serves a provider to the engine that started this process. */
export function startPlugin(provider) {
  const { main } = createRequire(import.meta.url)("@pulumi/pulumi/provider");
  return listenForEngine(() => main(provider, process.argv.slice(2)));
}
