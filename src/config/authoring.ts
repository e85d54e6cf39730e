// What a config file can import from "cutover".
export { secret } from "../system/secrets.js";
export { defineConfig } from "./user-config.js";
