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
  // Pulumi does not escape the source of a copy, so it would fail on every stack once the old store is closed.
  if (/[%+]|[^ -~]/.test(state.prefix)) throw usage("The prefix must be ASCII with no % or +, for Pulumi's sake.");
  // The endpoint is written to both stores, so it must hold no password.
  if (endpoint !== undefined && (!httpUrl.safeParse(endpoint).success || endpoint.includes("@")))
    throw usage("--endpoint must be an http or https URL, with no user or password.");
  if (region !== undefined && !/^[\w-]+$/.test(region)) throw usage('--region must be a name, such as "nyc3".');
  const bare = (text?: string): string | undefined => text?.replace(/\/+$/, "");
  const isOwnBucket =
    configured.kind === "s3" &&
    configured.bucket === state.bucket &&
    (endpoint === undefined || bare(endpoint) === bare(configured.endpoint));
  return { ...(endpoint && { endpoint }), ...(isOwnBucket && configured), ...state, ...(region && { region }) };
}
