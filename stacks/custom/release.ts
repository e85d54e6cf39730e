// The user's own release program.
import { MACHINES } from "../../src/platforms/custom/answers.js";
import type { CustomReleaseContext } from "../../src/platforms/custom/types.js";
import type { ProgramHost } from "../index.js";
import { checked, customOptions } from "./shared.js";

export async function program(context: CustomReleaseContext, host: ProgramHost): Promise<object> {
  const { release } = await customOptions(host);
  return { machines: checked("release", MACHINES, await host.supervise(() => release(context))) };
}
