// The steps that give a release's containers the volume: making them anew with its paths, and mounting it.
import { CutoverError, hasCode } from "../../contracts/errors.js";
import type { Host } from "../../contracts/remote.js";
import { persistently } from "../../system/deadline.js";
import { defineStep, type StepContext } from "../loop/step.js";
import { blaming, changeOverSsh, hostOf } from "../machines/ssh.js";
import { certain, label, nameOf } from "../model/queries.js";
import type { ServiceRelease } from "../model/service.js";
import type { Release } from "../model/state.js";
import { newPaths, pathsFor, useChange, volumeOf, type CarryOver } from "../model/volume.js";
import { startContainers } from "../service/start.js";
import type { Progress } from "../world.js";
import { ifMachineFails, lookUp, unhurried, type Task } from "./task.js";

/** The time limit for a copy of all the app's data. */
const COPY_MS = 60 * 60_000;

export interface MachineTask extends Task {
  release: Release;
  /** For how long to retry a machine that does not answer. */
  retryMs: number;
}

/** Makes a change on the release's one machine. */
export function changeMachine<T>(
  context: StepContext,
  { release, retryMs }: MachineTask,
  { limitMs, progress }: { limitMs: number; progress: Progress },
  call: (host: Host, signal: AbortSignal) => Promise<T>,
): Promise<T> {
  const machine = certain(release.machines[0], "machine");
  const allowance = { limitMs: limitMs + retryMs, retryMs, progress };
  return changeOverSsh(unhurried(context), release, machine, allowance, call).catch(blaming(release));
}

/** For going back to a release from before the volume had all its paths. Its own data there has been carried over. */
export const refitStep = defineStep<MachineTask & { release: ServiceRelease }, null>({
  name: "refit",
  perform: (context, { release, deadlineMs }) =>
    context.show("refit", `Make the containers of ${label(release)} anew, for the volume`, async (progress) => {
      const args = { release, deadlineMs, rebuild: null, certificatesFrom: undefined, rehearses: false };
      await startContainers(unhurried(context), args, progress);
      return [null];
    }),
  respond: () => [],
  ifFailed: ifMachineFails,
  describe: ({ release }) => `Make the containers of ${nameOf(release)} anew, for the volume`,
  predict: ({ release }, { state }) => ({
    found: null,
    records: [useChange(release, { paths: pathsFor(state, release) })],
  }),
});

interface MountArgs extends MachineTask {
  carryOver: CarryOver | null;
  /** The time limit for the mount. */
  limitMs: number;
  /** For how long a mount that fails is tried again. */
  persistsMs: number;
}

function titleFor({ release, carryOver }: MountArgs): string {
  const copying = carryOver && `, and copy ${carryOver.paths.join(", ")} from ${label(carryOver.from)}`;
  return `Mount the volume on ${label(release)}${copying ?? ""}`;
}

/** An adopted volume is never formatted, since one that is damaged can look empty too. */
function ifNeverUsed(id: string): string {
  return `The volume ${id} was adopted. If it has never had data, delete it in the cloud's console and run \`cutover adopt\` again.`;
}

/** A machine refuses a copy with a phrase. What it has found is the fault of neither release. */
function asSentence(from: Release, thrown: unknown): unknown {
  if (!(thrown instanceof CutoverError) || thrown.code !== "volume-refused" || thrown.outcome !== "error")
    return thrown;
  const { code, message, hint, diagnostics, quotes } = thrown;
  const options = { hint: hint ?? undefined, diagnostics, quotes, cause: thrown };
  return new CutoverError(code, `The data of ${label(from)} was not copied to the volume: ${message}.`, options);
}

export const mountStep = defineStep<MountArgs, null>({
  name: "mount",
  perform: (context, args) =>
    context.show("mount", titleFor(args), async (progress) => {
      const { release, carryOver, deadlineMs, limitMs, persistsMs } = args;
      const { remote, clock } = context.world;
      const volume = volumeOf(context.state);
      const devices = await lookUp(context, deadlineMs, (volumes, signal) => volumes.devices(volume, signal));
      const order = {
        devices,
        mayFormat: volume.isBlank,
        paths: pathsFor(context.state, release),
        newPaths: newPaths(context.state, release),
      };
      await context.record(useChange(release, { stage: "mounting" }));
      const mount = (): Promise<void> =>
        changeMachine(context, args, { limitMs, progress }, (host, signal) => remote.mountVolume(host, order, signal));
      await persistently(clock, persistsMs, context.signal, mount, ({ code }) => code === "volume-failed").catch(
        (error: unknown) => {
          if (volume.isUntried && hasCode(error, "volume-failed", "volume-refused"))
            context.world.emit({ type: "warning", message: ifNeverUsed(volume.id) });
          throw error;
        },
      );
      if (carryOver) {
        const { from, paths } = carryOver;
        await changeMachine(context, args, { limitMs: COPY_MS, progress }, async (host, signal) => {
          const source = await hostOf(unhurried(context), from, certain(from.machines[0], "machine"));
          await remote.carryOver(source, host, paths, signal);
        }).catch((error: unknown) => {
          throw asSentence(from, error);
        });
      }
      await context.record(useChange(release, { stage: "mounted", carriedFrom: carryOver?.from.id }));
      return [null];
    }),
  respond: () => [],
  ifFailed: ifMachineFails,
  describe: titleFor,
  predict: ({ release, carryOver }) => ({
    found: null,
    records: [useChange(release, { stage: "mounted", carriedFrom: carryOver?.from.id })],
  }),
});
