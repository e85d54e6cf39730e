// Warns, before they happen, of risks that a deploy cannot avoid.
import { halfRunMigration } from "../model/migration.js";
import { label, withRole } from "../model/queries.js";
import type { Reader } from "../world.js";

type WorldAndState = Pick<Reader, "world" | "state">;

export function warnOfHalfRunMigration({ world, state }: WorldAndState): void {
  const earlier = halfRunMigration(state);
  if (!earlier) return;
  const message = `The migration of ${label(earlier)} was not seen to succeed, and may be half applied. The next one runs on what it has left.`;
  world.emit({ type: "warning", message });
}

/** If the config cannot be worked out yet, it is assumed to have workers. */
async function hasWorkers({ config }: WorldAndState["world"], version: string): Promise<boolean> {
  const { app, environment, service } = config;
  const spec = await service?.spec({ app, environment, version, release: "r0-000000", outputs: {} }).catch(() => null);
  return spec === null || Object.keys(spec?.workers ?? {}).length > 0;
}

/** cutover cannot log in to an adopted machine, so neither its workers nor its certificates can be handed over. */
export async function warnOfAdopted({ world, state }: WorldAndState, version: string): Promise<void> {
  const warn = (message: string): void => world.emit({ type: "warning", message });
  const [live, { foreignWorkers = [] }] = [withRole(state, "live"), state];
  const [domain] = world.config.service?.domains ?? [];
  if (live?.adopted && domain !== undefined)
    warn(
      `The certificate of ${label(live)} cannot be copied. Unless this store has one for ${domain}, HTTPS fails from the switch until the issuer has given a new one, usually for some seconds.`,
    );
  if ((!live?.adopted && foreignWorkers.length === 0) || !(await hasWorkers(world, version))) return;
  warn(
    foreignWorkers.length > 0
      ? `The workers on ${foreignWorkers.join(", ")} cannot be stopped from this store. They go on after the switch, and the new release's wait, so the deploy ends as \`attention\`. Then delete those machines, and run \`cutover resume\`.`
      : "cutover cannot stop workers on the adopted server. If it runs any, stop them before the new release's start.",
  );
}
