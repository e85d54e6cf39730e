// Opens the store that the config names, and works out where Pulumi keeps its state.
import type { EnvironmentConfig } from "../../contracts/config.js";
import type { Backend, Store } from "../../contracts/store.js";
import { openDirectory } from "./directory.js";
import { PULUMI_PREFIX } from "./storage.js";

export interface OpenedStore {
  store: Store;
  backend: Backend;
  /** Makes sure that the store can be written to safely. Call it before taking the lease. */
  verify: () => Promise<void>;
}

/** Opens the store at <state>/<app>/<environment>. That creates nothing. */
export async function openStore(
  config: Pick<EnvironmentConfig, "state" | "app" | "environment" | "pulumi">,
): Promise<OpenedStore> {
  const { state, app, environment, pulumi } = config;
  const { store, pulumiUrl, verify } =
    state.kind === "directory"
      ? openDirectory(state.path, [app, environment])
      : await (await import("./s3.js")).openS3(state, [app, environment]);
  const { backend: named } = pulumi;
  const backend: Backend =
    named === undefined
      ? { url: pulumiUrl, files: { store, prefix: PULUMI_PREFIX } }
      : { url: () => named, files: null };
  return { store, backend, verify };
}
