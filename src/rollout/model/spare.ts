// Questions about the spare, which is a release that has its machines and no version yet.
import type { EnvironmentConfig } from "../../contracts/config.js";
import { formatDuration } from "../../system/durations.js";
import { layersBefore } from "./layout.js";
import { label, withRole } from "./queries.js";
import { MACHINE, type Release, type SpareRecord, type State } from "./state.js";

/** The lock shows this command while a spare is being made, whichever command the user typed. */
export const PREPARE = "prepare";

export type Spare = Release & { spare: SpareRecord };

/** Whether the release is the spare, or began as one. */
function wasPrepared(release: Release | undefined): release is Spare {
  return release?.spare !== undefined;
}

/** Whether the release is the spare, or was condemned without ever being taken. */
export function isUnusedSpare(release: Release): boolean {
  return wasPrepared(release) && release.version === null;
}

/** Whether the release began as a spare, and was condemned before it had any traffic. */
export function isWastedSpare({ spare, role, proven, lostAddressAt }: Release): boolean {
  return spare !== undefined && role === "condemned" && !proven && lostAddressAt === null;
}

/** For messages: "The spare (r7-1f3a9c) is older than 24h." */
export function sentenceOn(spare: Spare, reason: string): string {
  return `${label(spare).replace(/^t/, "T")} ${reason}.`;
}

export function spareIn(state: State): Spare | undefined {
  const spare = withRole(state, "spare");
  return wasPrepared(spare) ? spare : undefined;
}

function hasMachineStack({ stacks }: Release): boolean {
  return stacks.some(({ name, status }) => name === MACHINE && status !== "creating");
}

export function isConnected({ ssh, machines }: Release): boolean {
  return machines.every(({ id }) => ssh?.hostKeys[id]?.isInUse);
}

/** In milliseconds since 1970. It goes by today's `maxAge`, and not by the one that the spare was made with. */
export function expiryOf({ spare }: Spare, config: EnvironmentConfig): number {
  return Date.parse(spare.preparedAt) + config.spare.maxAgeMs;
}

/**
 * Why no run may take the spare, going by the journal alone, or null. It continues "the spare ". Ask this only while no
 * process is making it.
 */
export function whySpent(spare: Spare, config: EnvironmentConfig, wallTime: number): string | null {
  if (!hasMachineStack(spare)) return "was cut off while it was being created";
  return expiryOf(spare, config) <= wallTime ? `is older than ${formatDuration(config.spare.maxAgeMs)}` : null;
}

/** Whether the spare is in the last tenth of its life. It would then be likely to expire before a deploy came to take it. */
export function isDueForRenewal(spare: Spare, config: EnvironmentConfig, wallTime: number): boolean {
  return expiryOf(spare, config) - wallTime < config.spare.maxAgeMs / 10;
}

/** What in the config needs the version before a machine is created, as a sentence, or null. */
export function whyNoSpare(config: EnvironmentConfig): string | null {
  const { service, hooks } = config;
  const stack = layersBefore(config, MACHINE).find(({ scope }) => scope === "release");
  if (!service) return "Without `service`, a machine gets its app as it boots. Run the app as a `service` to have one.";
  if (stack)
    return `The stack "${stack.name}" is made for each version, before the machine. If the machine does not need it, give it \`afterMachine: true\`.`;
  if (hooks.beforeCreate)
    return "The hook `beforeCreate` runs for each version, before its machine is created. If it can run later, make it `afterCreate`.";
  if (hooks.migrate?.when === "before-create")
    return 'The hook `migrate` runs for each version, before its machine is created. With `when: "after-create"` it still runs before the app starts.';
  return null;
}
