import { createRequire } from "node:module";

const { main } = createRequire(import.meta.url)("@pulumi/pulumi/provider");

/** Serves a provider to the engine that started this process. */
export async function startPlugin(provider) {
  const start = () => main(provider, process.argv.slice(2));
  // A Node that is too old to run TypeScript is also too old to need the relay.
  if (!process.features.typescript) return start();
  const { serveBehindRelay } = await import("../../../src/platforms/local/plugin-relay.ts");
  return serveBehindRelay(start);
}
