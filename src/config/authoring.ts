// What a config file can import from "cutover".
export { custom } from "../platforms/custom/options.js";
export { digitalocean } from "../platforms/digitalocean/options.js";
export { ec2 } from "../platforms/ec2/options.js";
export { local } from "../platforms/local/options.js";
export { secret } from "../system/secrets.js";
export { defineConfig } from "./user-config.js";
