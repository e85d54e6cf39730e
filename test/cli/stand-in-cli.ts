// The real CLI on a stand-in library. The module named by STAND_IN gets these tools, and returns the methods to use.
import { run } from "../../src/cli/run.js";
import { invalid } from "../../src/contracts/errors.js";
import { secret } from "../../src/system/secrets.js";
import { release, result } from "./results.js";

await run(process.argv.slice(2), async (options) => {
  const { default: build } = await import(process.env.STAND_IN);
  const methods = await build({ options, emit: options.onEvent, invalid, secret, release, result });
  return { ...methods, app: "shop", name: "production" };
});
