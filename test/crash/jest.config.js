import standard from "../../jest.config.js";

export default { ...standard, rootDir: "../..", testMatch: ["**/test/crash/*.crash.ts"], testTimeout: 30 * 60_000 };
