// Starting and stopping a release's workers, and stopping all its containers before its machines go.
import { codeOf } from "../../contracts/errors.js";
import type { CutShort, Host } from "../../contracts/remote.js";
import { formatDuration } from "../../system/durations.js";
import type { StepOf } from "../decision/step.js";
import type { Observation } from "../decision/view.js";
import { statusesOf } from "../locate.js";
import { label } from "../model/queries.js";
import { mayRunWorkers, type ServiceRelease } from "../model/service.js";
import type { ServiceRecord } from "../model/state.js";
import { blame, BRIEFLY, change, MACHINE_GONE, onEach, type Allowance } from "../reach.js";
import { DONE, type StepContext } from "../session.js";

/** A worker that cannot start has usually exited by then, so even a short watch sees it. */
const FIRST_MOMENTS_MS = 2000;
/** A first try fails on a sound machine too, if the connection or the claim has been lost since it was last used. */
const RETRY_MS = { workers: 8000, shutDown: 3000 };

function timeToStop({ service }: ServiceRelease, retryMs: number): Allowance {
  return { limitMs: service.stopTimeoutMs + BRIEFLY.limitMs + retryMs, retryMs };
}

function isAmong(error: unknown, ...codes: string[]): boolean {
  return codes.includes(codeOf(error) ?? "");
}

function sentenceFor({ role, name, wasKilled }: CutShort, release: ServiceRelease): string {
  const who = `The ${role === "worker" ? `worker ${name}` : role} of ${label(release)}`;
  const how = wasKilled
    ? `was killed, because it had not ended ${formatDuration(release.service.stopTimeoutMs)} after it was asked to (service.stopTimeout)`
    : "was stopped before it had finished";
  return `${who} ${how}.${role === "migration" ? " It may be half applied." : ""}`;
}

/** For the result, and for the history of the open run. */
export async function noteCutShort({ session, world }: StepContext, sentences: string[]): Promise<void> {
  for (const message of sentences) world.emit({ type: "warning", message });
  if (sentences.length > 0) await session.record({ type: "cut-short", sentences });
}

/** A machine that is gone has nothing to stop. What the others killed is noted also where one of them fails. */
async function stopOnEach(
  context: StepContext,
  release: ServiceRelease,
  allowance: Allowance,
  stop: (host: Host, signal: AbortSignal) => Promise<CutShort[]>,
): Promise<string | null> {
  const cut: CutShort[] = [];
  const stopping = onEach(release, async (machine) => {
    try {
      cut.push(...(await change(context, release, machine, allowance, stop)));
    } catch (error) {
      if (!isAmong(error, MACHINE_GONE)) throw error;
    }
  });
  await stopping.catch(() => undefined);
  await noteCutShort(context, [...new Set(cut.map((one) => sentenceFor(one, release)))]);
  await stopping;
  return cut.length > 0 ? `cut short: ${[...new Set(cut.map(({ name }) => name))].join(", ")}` : null;
}

/** In a fleet, the machines that are off do not keep the others' workers from counting as started. */
async function startOnEach(context: StepContext, release: ServiceRelease, allowance: Allowance): Promise<null> {
  const deaths: unknown[] = [];
  await onEach(release, (machine) =>
    change(context, release, machine, allowance, (host, own) => context.world.remote.setWorkers(host, true, own)).catch(
      (error: unknown) => {
        if (!isAmong(error, MACHINE_GONE, "machine-died")) throw error;
        deaths.push(error);
      },
    ),
  );
  if (deaths.length === release.machines.length) throw deaths[0];
  return null;
}

function noteWorkers(
  { session }: StepContext,
  { id }: ServiceRelease,
  workers: ServiceRecord["workers"],
): Promise<void> {
  return session.record({ type: "service-changed", release: id, changes: { workers, obstacle: null } });
}

export function setWorkers(
  context: StepContext,
  { release, areRunning, isOnTrial }: StepOf<"workers">,
): Promise<Observation> {
  const { session, world, signal } = context;
  const note = (workers: ServiceRecord["workers"]): Promise<void> => noteWorkers(context, release, workers);
  const [name, verb] = areRunning ? ["start-workers", "Start"] : ["stop-workers", "Stop"];
  return session.step(name, `${verb} the workers of ${label(release)}`, async (progress) => {
    if (release.service.workers !== "unsure") await note("unsure");
    const allowance = { ...timeToStop(release, RETRY_MS.workers), progress };
    const setting = areRunning
      ? startOnEach(context, release, allowance)
      : stopOnEach(context, release, allowance, (host, own) => world.remote.setWorkers(host, false, own));
    const detail = await setting.catch((error: unknown) => {
      throw blame(release, error);
    });
    await note(areRunning ? "running" : "stopped");
    // On trial, the watch follows.
    if (areRunning)
      await world.clock.sleep(Math.max(0, FIRST_MOMENTS_MS - (isOnTrial ? world.config.watchMs : 0)), signal);
    return [DONE, detail];
  });
}

export function shutDown(context: StepContext, release: ServiceRelease): Promise<Observation> {
  const { session, world } = context;
  const hasWorkers = mayRunWorkers(release);
  return session.step("shut-down", `Stop the containers of ${label(release)}`, async () => {
    const detail = await stopOnEach(context, release, timeToStop(release, RETRY_MS.shutDown), async (host, own) =>
      // A worker that was killed when the workers were stopped has been named then.
      (await world.remote.shutDown(host, own)).filter(({ role }) => hasWorkers || role !== "worker"),
    );
    if (hasWorkers) await noteWorkers(context, release, "stopped");
    return [{ kind: "shut-down", release: release.id }, detail];
  });
}

/** A machine that the cloud says nothing about may be running. One that is off is remembered, since it may return. */
export async function locateForeignWorkers(context: StepContext): Promise<Observation> {
  const { foreignWorkers = [] } = context.state;
  const statuses = await statusesOf(
    context,
    foreignWorkers.map((id) => ({ id, host: null })),
  );
  const machines = foreignWorkers.filter((_, index) => statuses[index]?.state !== "gone");
  if (machines.length < foreignWorkers.length) await context.session.record({ type: "foreign-workers", machines });
  const areOff = statuses.every((status) => status?.state === "gone" || status?.state === "stopped");
  return { kind: "foreign-workers-located", areOff };
}
