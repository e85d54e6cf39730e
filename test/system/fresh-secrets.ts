import { jest } from "@jest/globals";

/** The masking of a process that knows these secrets and no others. */
export async function knowing(...values: string[]) {
  delete globalThis[Symbol.for("cutover.secrets")];
  jest.resetModules();
  const modules = {
    ...(await import("../../src/system/secrets.js")),
    ...(await import("../../src/system/unmarked-secrets.js")),
    ...(await import("../../src/system/masked-stream.js")),
  };
  values.forEach(modules.registerSecret);
  return modules;
}
