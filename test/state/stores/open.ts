import type { PulumiConfig, StateConfig } from "../../../src/contracts/config.js";
import { openStore } from "../../../src/state/stores/open.js";

export function open(state: StateConfig, environment = "prod", pulumi: PulumiConfig = {}) {
  return openStore({ state, app: "shop", environment, pulumi });
}
