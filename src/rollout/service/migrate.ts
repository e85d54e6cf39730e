// Runs a service's migration on the release's first machine, where it carries on if the connection is lost.
import { CutoverError, hasCode, toCutoverError } from "../../contracts/errors.js";
import type { Migration } from "../../contracts/remote.js";
import { after } from "../../system/deadline.js";
import { formatDuration } from "../../system/durations.js";
import { faultError } from "../health/inspection.js";
import { defineStep, type StepContext } from "../loop/step.js";
import { blaming, changeOverSsh, learnSecrets } from "../machines/ssh.js";
import { certain, label } from "../model/queries.js";
import type { ServiceRelease } from "../model/service.js";
import type { Release } from "../model/state.js";
import type { Progress } from "../world.js";
import { serviceChange, type ServiceArgs } from "./install.js";
import { launchOf } from "./start.js";
import { warnOfHalfRunMigration } from "./warnings.js";

const POLL_MS = 500;
/** For how long the machine may fail to answer while the migration is polled. */
const SILENCE_MS = 60_000;

/** `limitMs` is the time limit for the migration itself. */
export const migrateStep = defineStep<ServiceArgs & { limitMs: number }, null>({
  name: "migrate",
  perform: (context, { release: green, deadlineMs, limitMs }) =>
    context.show("migration", `Run the migration of ${label(green)}`, async (progress) => {
      const launch = await launchOf(context, green);
      warnOfHalfRunMigration(context);
      await context.record(serviceChange(green, { stage: "migrating" }));
      await changeOverSsh(
        context,
        green,
        certain(green.machines[0], "machine"),
        { limitMs: deadlineMs, progress },
        (host, signal) => context.world.remote.beginMigration(host, launch, signal),
      ).catch(blaming(green));
      const migration = await awaitEnd(context, green, limitMs, progress).catch(blaming(green));
      const fault = faultOf(migration, limitMs);
      if (fault) {
        const { wasCutShort: isOutside, lastLines } = migration;
        const message = `its migration ${fault.how}`;
        throw faultError(green, { code: "migration-failed", message, hint: fault.hint, lastLines, isOutside });
      }
      await context.record(serviceChange(green, { stage: "migrated" }));
      return [null];
    }),
  respond: () => [],
  describe: () => "Run its migration",
  predict: ({ release }) => ({ found: null, records: [serviceChange(release, { stage: "migrated" })] }),
});

interface AwaitArgs {
  release: ServiceRelease;
  limitMs: number;
  /** If its machine is silent, that is shut down before the next migration begins. */
  willBeStopped: boolean;
}

/** Waits for the migration that an earlier release may have left running, so that no two run at once. */
export const awaitMigrationStep = defineStep<AwaitArgs, null>({
  name: "await-migration",
  perform: (context, { release: earlier, limitMs, willBeStopped }) =>
    context.show("await-migration", `Wait for the migration of ${label(earlier)}`, async (progress) => {
      await learnSecrets(context, earlier);
      const mayRun = await awaitEnd(context, earlier, limitMs, progress).then(
        ({ isRunning }) => isRunning,
        (error: unknown) => {
          if (hasCode(error, "machine-gone", "machine-died")) return false;
          if (/^(machine|ssh)-/.test(toCutoverError(error).code)) return !willBeStopped;
          throw error;
        },
      );
      if (mayRun) {
        const message = `The migration of ${label(earlier)} may still be running, so no other was begun.`;
        const hint = "Remove that release with `cutover prune`, and deploy again.";
        throw new CutoverError("migration-running", message, { hint });
      }
      await context.record(serviceChange(earlier, { stage: "installed" }));
      return [null];
    }),
  respond: () => [],
  describe: () => null,
  predict: ({ release }) => ({ found: null, records: [serviceChange(release, { stage: "installed" })] }),
});

/** Waits until the migration has ended, or `limitMs` has passed. */
async function awaitEnd(
  context: StepContext,
  release: Release,
  limitMs: number,
  progress: Progress,
): Promise<Migration> {
  const { clock, remote } = context.world;
  const machine = certain(release.machines[0], "machine");
  for (const leftMs = after(clock, limitMs); ;) {
    const migration = await changeOverSsh(
      context,
      release,
      machine,
      { limitMs: SILENCE_MS, progress },
      (host, signal) => remote.migration(host, signal),
    );
    if (!migration.isRunning || leftMs() <= 0) return migration;
    progress(migration.lastLines.split("\n").at(-1) || "it is running");
    await clock.sleep(POLL_MS, context.signal);
  }
}

function faultOf(
  { exitCode, isRunning, wasCutShort, memoryKill }: Migration,
  limitMs: number,
): { how: string; hint: string } | null {
  if (isRunning)
    return {
      how: `did not end within ${formatDuration(limitMs)}`,
      hint: "If it needs longer, raise timeouts.up. If the image's ENTRYPOINT started the app in its place, set service.entrypoint.",
    };
  if (wasCutShort)
    return {
      how: "was cut short by a restart of the machine or of Docker",
      hint: "It may be half applied. Deploy again, which runs it again.",
    };
  if (exitCode === 0) return null;
  return (
    memoryKill ?? { how: `exited with code ${exitCode ?? "unknown"}`, hint: "Mend the migration, and deploy again." }
  );
}
