// The programs that users write: a custom platform's two, and the stacks that the config lists.
import * as pulumi from "@pulumi/pulumi";
import type { CustomAddressContext, CustomReleaseContext, CustomSettings } from "../src/config/platforms/custom.js";
import type { EnvironmentConfig, StackContext } from "../src/contracts/config.js";
import { CutoverError } from "../src/contracts/errors.js";
import { ADDRESS, checkAnswer, MACHINES, type Answer } from "../src/platforms/custom/answers.js";
import { containsSecret } from "../src/system/secrets.js";

export interface ProgramHost {
  /** Loads the user's config in the worker, for programs that the user wrote. */
  config(): Promise<EnvironmentConfig>;
  /**
   * Runs a program that the user wrote, and waits for all that it started. Throws, so that Pulumi deletes nothing, if it
   * registers no resource or registers one after it has returned.
   */
  supervise: (program: () => unknown, options?: { mayBeEmpty?: boolean }) => Promise<unknown>;
}

async function customSettings(host: ProgramHost): Promise<CustomSettings> {
  const { platform } = await host.config();
  if (platform.kind === "custom") return platform.options as CustomSettings;
  const hint = "The config must give the same platform each time that it is loaded.";
  throw new CutoverError("program-missing", "the config's platform is no longer custom({ … }).", { hint });
}

/** An unusable result fails the program itself, so that Pulumi deletes nothing. */
function checked<T>(option: string, answer: Answer<T>, returned: unknown): pulumi.Output<T> | undefined {
  // In a preview, a provider may leave out the values that it does not know yet.
  if (pulumi.runtime.isDryRun()) return undefined;
  const output: pulumi.Output<unknown> = pulumi.output(returned);
  return output.apply(async (value) => {
    const parsed = checkAnswer(option, answer, value);
    if (!(await pulumi.isSecret(output)) && !containsSecret(JSON.stringify(parsed))) return parsed;
    throw new CutoverError(
      "custom-result",
      `platform.${option} returned a secret, but ids and hosts are journalled and shown.`,
      {
        hint: "Where Pulumi marks a value as secret only because of what it came from, wrap it in pulumi.unsecret().",
      },
    );
  });
}

export async function customAddress(context: CustomAddressContext, host: ProgramHost): Promise<object> {
  const { address } = await customSettings(host);
  // With no target there may be nothing to make, as for a DNS record.
  const returned = await host.supervise(() => address(context), { mayBeEmpty: context.target === null });
  return { address: checked("address", ADDRESS, returned) };
}

export async function customRelease(context: CustomReleaseContext, host: ProgramHost): Promise<object> {
  const { release } = await customSettings(host);
  return { machines: checked("release", MACHINES, await host.supervise(() => release(context))) };
}

export async function listedStack(
  { name, context }: { name: string; context: StackContext },
  host: ProgramHost,
): Promise<unknown> {
  const stack = (await host.config()).stacks.find((one) => one.name === name);
  if (stack === undefined || stack.scope === "ref") {
    const hint = "The config must give the same stacks each time that it is loaded.";
    throw new CutoverError("program-missing", `the config has no program for the stack "${name}".`, { hint });
  }
  return host.supervise(() => stack.program(context));
}
