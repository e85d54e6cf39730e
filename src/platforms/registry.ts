import type * as z from "zod";
import type { PlatformDefinition, PlatformKind } from "../contracts/config.js";
import { invalid } from "../contracts/errors.js";
import type { Platform, PlatformContext } from "../contracts/platform.js";
import { customEntry } from "./custom/options.js";
import { digitaloceanEntry } from "./digitalocean/options.js";
import { ec2Entry } from "./ec2/options.js";
import { localEntry } from "./local/options.js";

/** A platform's light half. Every command loads it, so `open` imports the rest. */
export interface PlatformEntry {
  /** Checks the options when the config is loaded. */
  schema: z.ZodType;
  /** `options` is the schema's output. */
  open(options: unknown, context: PlatformContext): Promise<Platform>;
}

export const PLATFORMS: Partial<Record<PlatformKind, PlatformEntry>> = {
  custom: customEntry,
  digitalocean: digitaloceanEntry,
  ec2: ec2Entry,
  local: localEntry,
};

export function openPlatform({ kind, options }: PlatformDefinition, context: PlatformContext): Promise<Platform> {
  const entry = PLATFORMS[kind];
  if (!entry) throw invalid("invalid-config", `There is no platform "${kind}".`);
  return entry.open(options, context);
}
