import { custom, defineConfig, loadEnv } from "cutover";
import { findMachines, holder, locate, logs, removeMachine } from "./lookups.js";
import { address, release } from "./programs.js";

loadEnv();

export default defineConfig({
  app: "shop",
  state: process.env.DEPLOY_STATE,
  environments: {
    production: {
      platform: custom({
        inputs: ({ version }) => ({ image: `registry.example.com/shop:${version}`, replicas: 2 }),
        release,
        address,
        holder,
        locate,
        logs,
        findMachines,
        removeMachine,
      }),
      checks: [{ path: "/healthz" }, { path: "/version", version: { json: "version" } }],
      keepBlue: "1h",
    },
  },
});
