// Refuses a deploy from a runner that lacks a variable which the live release has. Without its database's URL or its
// key, an app often starts on a fallback and passes its checks, so nothing else would notice.
import * as z from "zod";
import { CutoverError, invalid } from "../../contracts/errors.js";
import { mask } from "../../system/secrets.js";
import { layersBefore } from "../model/layout.js";
import { label, withRole } from "../model/queries.js";
import { MACHINE } from "../model/state.js";
import type { Reader } from "../world.js";
import { sealedService } from "./inputs.js";
import { unseal } from "./sealed.js";
import { machineContext, type Subject } from "./stack-context.js";

const platformInputs = z.object({
  env: z.record(z.string(), z.string()).optional().catch(undefined),
  userData: z.string().catch(""),
});

/** Only URLs and secrets count, since a plain setting may be turned off on purpose by leaving its variable unset. */
function isVital(value = ""): boolean {
  return value.includes("://") || mask(value) !== value;
}

/** The names that a boot script sets as `NAME=undefined`, which is what a template makes of an unset variable. */
function undefinedIn(script: string): string[] {
  return [...new Set(script.match(/(?<![\w.-])[\w.-]+(?==["']?undefined\b)/g))];
}

/**
 * Throws an "invalid" error if `release` would lack a secret or a URL that the config lists, and that the live release
 * has.
 */
export async function assertNoVariableLost(reader: Reader, release: Subject): Promise<void> {
  const { config, compute } = reader.world;
  const live = withRole(reader.state, "live");
  if (!live || live.adopted) return;
  const context = await machineContext(reader, release, layersBefore(config, MACHINE));
  const listed = (await (config.service ? config.service.variables(context) : compute.variables?.(context))) ?? {};
  const unset = Object.keys(listed).filter((name) => !listed[name]);
  const inScript = compute.doubts
    ? undefinedIn(platformInputs.parse(await compute.machineInputs(context)).userData)
    : [];
  if (unset.length + inScript.length === 0) return;

  const sealed = await unseal(reader, live.id, "inputs");
  if (sealed instanceof CutoverError) return;
  const then = platformInputs.parse(sealed.inputs);
  const env = (await sealedService(reader, live))?.env ?? then.env ?? {};
  const lost = [
    ...unset.filter((name) => isVital(env[name])),
    ...inScript.filter((name) => then.userData.includes(`${name}=`) && !undefinedIn(then.userData).includes(name)),
  ];
  if (lost.length === 0) return;
  throw invalid(
    "variable-unset",
    `${label(live)} runs with a value for ${lost.join(", ")}, and the config gives none on this runner.`,
    "Set the environment variable that the config reads for it. To go without it, take its name out of the config.",
  );
}
