// What a config file can import from "cutover".
export { secret } from "../system/secrets.js";
export { custom } from "./platforms/custom.js";
export { digitalocean } from "./platforms/digitalocean.js";
export { ec2 } from "./platforms/ec2.js";
export { local } from "./platforms/local.js";
export { loadEnv } from "./load-env.js";
export { sh } from "../system/sh.js";
export { defineConfig } from "./user-config.js";
