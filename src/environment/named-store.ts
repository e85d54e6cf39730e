// The store that a command's arguments name.
import { httpUrl } from "../config/fields.js";
import { resolveState } from "../config/state.js";
import type { StateConfig } from "../contracts/config.js";
import { invalid, type CutoverError } from "../contracts/errors.js";
import type { World } from "../rollout/world.js";
import { ifPossible } from "../system/attempts.js";

type Named = Parameters<World["resolveStore"]>[0];

function usage(message: string): CutoverError {
  const hint = "For example: `cutover state move s3://deploys/cutover --endpoint https://nyc3.digitaloceanspaces.com`.";
  return invalid("usage", message, hint);
}

/** A directory is taken from `cwd`. The config's own bucket is reached as the config says, unless the flags differ. */
export function namedStore({ url, endpoint, region }: Named, configured: StateConfig, cwd: string): StateConfig {
  const state = ifPossible(() => (url.trim() === "" ? undefined : resolveState({ url }, cwd)));
  if (!state) throw usage('The new store must be "s3://bucket/prefix", with no query, or a directory.');
  if (state.kind === "directory") {
    if ((endpoint ?? region) !== undefined)
      throw usage("--endpoint and --region are for a bucket, and not for a directory.");
    return state;
  }
  // It is written to both stores, so it must hold no password.
  if (endpoint !== undefined && (!httpUrl.safeParse(endpoint).success || endpoint.includes("@")))
    throw usage("--endpoint must be an http or https URL, with no user or password.");
  if (region !== undefined && !/^[\w-]+$/.test(region)) throw usage('--region must be a name, such as "nyc3".');
  const isOwnBucket =
    configured.kind === "s3" &&
    configured.bucket === state.bucket &&
    (endpoint === undefined || endpoint === configured.endpoint);
  return { ...(isOwnBucket && configured), ...state, ...(endpoint && { endpoint }), ...(region && { region }) };
}
