// What the volume's steps share: why one is taken, what its failure then means, and how it asks the cloud.
import { CutoverError, hasCode, invalid } from "../../contracts/errors.js";
import type { CloudVolume, Volumes } from "../../contracts/volume.js";
import { persistently } from "../../system/deadline.js";
import { CHECK_THE_CLOUD, withinLimit } from "../loop/deadlines.js";
import { fact, remember } from "../loop/seen.js";
import { warn, type Reaction, type StepFailure } from "../loop/step.js";
import type { Known } from "../loop/view.js";
import { isFoundOnMachine } from "../machines/ssh.js";
import type { Release } from "../model/state.js";
import { volumeOf } from "../model/volume.js";
import { withLimits, type Reader, type World } from "../world.js";

/**
 * "forward": the run's green is to get the volume. "back": the live release is, after a failure or a late move. "tend":
 * the live release is, though no run depends on that. "retire": a condemned release is to lose it. "restore": it is
 * about to be replaced.
 */
export type Errand = "forward" | "back" | "tend" | "retire" | "restore";

export interface Task {
  errand: Errand;
  /** The release that is to get the volume, or to lose it. */
  release?: Release | undefined;
  /** For how long the cloud may fail. */
  deadlineMs: number;
}

/** This command could not bring the volume to the live release. */
export const VOLUME_STUCK = fact("new-run", "run-decided", "traffic-moved");

/** A way back that is blocked stays open, for any command to finish. Unless that is `transient`, a deploy goes past it. */
function blocked(error: CutoverError, transient = error.transient): Reaction[] {
  const options = { outcome: "attention", transient, cause: error } as const;
  return [{ kind: "give-up", error: new CutoverError("way-back-blocked", error.message, options) }];
}

/**
 * The `ifFailed` of a step on a machine. Silence or a fault of the volume may pass, so neither ends the way back, unless
 * the command that has stopped the run can build another machine.
 */
export function ifMachineFails(
  { error, purpose }: StepFailure,
  { errand }: Pick<Task, "errand">,
  { state }: Known,
): Reaction[] | null {
  const mayPass = !isFoundOnMachine(error) || hasCode(error, "ssh-unreachable", "volume-failed");
  if (purpose === "back" && mayPass && (state.run?.stop?.command ?? "abort") === "abort") return blocked(error, false);
  if (errand === "restore") return [{ kind: "give-up", error }];
  if (errand !== "tend") return null;
  return [remember(VOLUME_STUCK), warn(`The live release could not be started on the volume. ${error.message}`)];
}

/** The `ifFailed` of a step that asks the cloud. */
export function ifCloudFails(failure: StepFailure, task: Pick<Task, "errand">, known: Known): Reaction[] | null {
  return failure.purpose === "back" ? blocked(failure.error) : ifMachineFails(failure, task, known);
}

/** A move of the address can do without its lookups. A handover cannot, so the deadline of the way back does not apply. */
export function unhurried<R extends Reader>(reader: R): R {
  return withLimits(reader, { hurry: null, isBrief: false });
}

/** The machine that loses the address would lose its public IP too, and `ssh.from` rules out a way in through another. */
export function losesSshWithAddress({ compute, config }: World): boolean {
  return !compute.keepsOwnAddress && Boolean(config.ssh?.from.length);
}

export function volumesOf({ volumes }: Pick<World, "volumes">): Volumes {
  if (!volumes) throw invalid("volume-refused", "This platform has no volumes.", "Use `digitalocean` or `ec2`.");
  return volumes;
}

/** Visitors may be waiting, so a lookup that hangs is made again after this long. */
const LOOKUP_MS = 20_000;

export function lookUp<T>(
  { world, signal }: Pick<Reader, "world" | "signal">,
  deadlineMs: number,
  call: (volumes: Volumes, signal: AbortSignal) => Promise<T>,
): Promise<T> {
  return persistently(world.clock, deadlineMs, signal, () =>
    withinLimit(world.clock, "a question about the volume", LOOKUP_MS, signal, (own) => call(volumesOf(world), own)),
  );
}

export function listVolumes(reader: Pick<Reader, "world" | "signal">, deadlineMs = 0): Promise<CloudVolume[]> {
  return lookUp(reader, deadlineMs, (volumes, signal) => volumes.list(signal));
}

/** The cloud's reads lag, so a list that is not as the journal expects is read again once they have caught up. */
export async function listAsExpected(
  reader: Reader,
  deadlineMs: number,
  isExpected: (volumes: CloudVolume[]) => boolean,
): Promise<CloudVolume[]> {
  const { world, signal } = reader;
  const first = await listVolumes(reader, deadlineMs);
  if (isExpected(first)) return first;
  await world.clock.sleep(volumesOf(world).readLagMs, signal);
  return listVolumes(reader, deadlineMs);
}

export function volumeGone({ state }: Reader): CutoverError {
  const { id, isUntried, paths } = volumeOf(state);
  const startAfresh = isUntried || paths.length === 0 ? "adopt" : "destroy --delete-data";
  return new CutoverError("volume-gone", `The volume ${id} no longer exists.`, {
    hint: `Bring its data back with \`cutover snapshot list\` and \`cutover snapshot restore <id>\`. To start with an empty volume, run \`cutover ${startAfresh}\` and deploy again.`,
  });
}

export function volumeFailed(message: string, transient: boolean): CutoverError {
  return new CutoverError("volume-failed", message.replace(/\.?$/, "."), { hint: CHECK_THE_CLOUD, transient });
}
