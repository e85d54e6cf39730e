// Running a service's migration, and starting its containers.
import { codeOf, CutoverError } from "../../contracts/errors.js";
import type { Launch, Migration } from "../../contracts/remote.js";
import { after } from "../../system/deadline.js";
import { formatDuration } from "../../system/durations.js";
import type { Observation } from "../decision/view.js";
import { serviceOf } from "../inputs.js";
import { certain, label, withRole } from "../model/queries.js";
import type { ServiceRelease } from "../model/service.js";
import type { Release } from "../model/state.js";
import { change, learnSecrets, MACHINE_GONE, onEach } from "../reach.js";
import { DONE, type Progress, type StepContext } from "../session.js";
import { saveCertificates } from "./certify.js";
import { warnOfHalfRunMigration } from "./forewarn.js";
import { digestsOf, pinsFor, withProxyPulled } from "./install.js";
import { allowance, blaming, note, POLL_MS } from "./on-machine.js";

/** For how long a machine that has answered before may be silent. */
const SILENCE_MS = 60_000;

async function launchOf(context: StepContext, green: ServiceRelease): Promise<Launch> {
  const spec = await serviceOf(context, green);
  const { digests, issuer } = green.service;
  return { spec, images: pinsFor(spec, digests), version: certain(green.version, "version"), issuer };
}

/** It runs on the release's first machine, and does not need the connection. */
async function outlast(context: StepContext, release: Release, progress: Progress): Promise<Migration> {
  const { clock, config, remote } = context.world;
  const machine = certain(release.machines[0], "machine");
  for (const leftMs = after(clock, config.upTimeoutMs); ;) {
    const migration = await change(
      context,
      release,
      machine,
      allowance(context, progress, SILENCE_MS),
      (host, signal) => remote.migration(host, signal),
    );
    if (!migration.isRunning || leftMs() <= 0) return migration;
    progress(migration.lastLines.split("\n").at(-1) || "it is running");
    await clock.sleep(POLL_MS, context.signal);
  }
}

function faultOf(
  { exitCode, isRunning, wasCutShort }: Migration,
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
  return { how: `exited with code ${exitCode ?? "unknown"}`, hint: "Mend the migration, and deploy again." };
}

export function migrate(context: StepContext, green: ServiceRelease): Promise<Observation> {
  const { session, world } = context;
  return session.step("migration", `Run the migration of ${label(green)}`, async (progress) => {
    const launch = await launchOf(context, green);
    warnOfHalfRunMigration(context);
    await note(context, green, { stage: "migrating" });
    await change(context, green, certain(green.machines[0], "machine"), allowance(context, progress), (host, signal) =>
      world.remote.beginMigration(host, launch, signal),
    ).catch(blaming(green));
    const migration = await outlast(context, green, progress).catch(blaming(green));
    const fault = faultOf(migration, world.config.upTimeoutMs);
    if (fault) {
      const options = { outcome: "rejected", hint: fault.hint, diagnostics: migration.lastLines } as const;
      throw new CutoverError("migration-failed", `${label(green)} failed: its migration ${fault.how}.`, options);
    }
    await note(context, green, { stage: "migrated" });
    return [DONE];
  });
}

export function awaitMigration(context: StepContext, earlier: ServiceRelease): Promise<Observation> {
  return context.session.step("await-migration", `Wait for the migration of ${label(earlier)}`, async (progress) => {
    await learnSecrets(context, earlier);
    const mayRun = await outlast(context, earlier, progress).then(
      ({ isRunning }) => isRunning,
      (error: unknown) => {
        if (/^(machine|ssh)-/.test(codeOf(error) ?? ""))
          return ![MACHINE_GONE, "machine-died"].includes(codeOf(error) ?? "");
        throw error;
      },
    );
    if (mayRun) {
      const message = `The migration of ${label(earlier)} may still be running, so no other was begun.`;
      const hint = "Remove that release with `cutover prune`, and deploy again.";
      throw new CutoverError("migration-running", message, { hint });
    }
    await note(context, earlier, { stage: "installed" });
    return [DONE];
  });
}

export function start(context: StepContext, green: ServiceRelease): Promise<Observation> {
  const { session, world, state } = context;
  return session.step("start", `Start ${label(green)}`, async (progress) => {
    const launch = await launchOf(context, green);
    const images = await withProxyPulled(context, green, launch, progress);
    // The live machine may have renewed one. A rollback does not wait for the machine that it is leaving.
    if (state.run?.command !== "rollback") await saveCertificates(context, withRole(state, "live"));
    const [first] = await onEach(green, (machine) =>
      change(context, green, machine, allowance(context, progress), (host, signal) =>
        world.remote.start(host, { ...launch, images }, signal),
      ),
    ).catch(blaming(green));
    await note(context, green, { stage: "started", digests: digestsOf(launch.spec, images), ...first });
    return [DONE];
  });
}
