// Takes the library's place under the real CLI. The module named by STAND_IN gets these tools, and returns the methods.
import { invalid } from "../../src/contracts/errors.js";
import { secret } from "../../src/system/secrets.js";
import { release, result } from "./results.js";

export async function openEnvironment(options) {
  const { default: build } = await import(process.env.STAND_IN);
  const methods = await build({ options, emit: options.onEvent, invalid, secret, release, result });
  return { ...methods, app: "shop", name: "production" };
}
export const listEnvironments = async () => ["production"];
