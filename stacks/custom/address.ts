// The user's own address program.
import { ADDRESS } from "../../src/platforms/custom/answers.js";
import type { CustomAddressContext } from "../../src/platforms/custom/types.js";
import type { ProgramHost } from "../index.js";
import { checked, customOptions } from "./shared.js";

export async function program(context: CustomAddressContext, host: ProgramHost): Promise<object> {
  const { address } = await customOptions(host);
  // With no target there may be nothing to make, as for a DNS record.
  const returned = await host.supervise(() => address(context), { mayBeEmpty: context.target === null });
  return { address: checked("address", ADDRESS, returned) };
}
