import * as pulumi from "@pulumi/pulumi";
import { CutoverError } from "../../src/contracts/errors.js";
import { checkAnswer, type Answer } from "../../src/platforms/custom/answers.js";
import type { ParsedCustomOptions } from "../../src/platforms/custom/options.js";
import { containsSecret } from "../../src/system/secrets.js";
import type { ProgramHost } from "../index.js";

export async function customOptions(host: ProgramHost): Promise<ParsedCustomOptions> {
  const { platform } = await host.config();
  if (platform.kind === "custom") return platform.options as ParsedCustomOptions;
  const hint = "The config must give the same platform each time that it is loaded.";
  throw new CutoverError("program-missing", "the config's platform is no longer custom({ … }).", { hint });
}

/** The check fails the program, so Pulumi deletes nothing. */
export function checked<T>(option: string, answer: Answer<T>, returned: unknown): pulumi.Output<T> | undefined {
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
