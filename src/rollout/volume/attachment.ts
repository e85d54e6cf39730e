// The steps that read which machine has the volume and whether a machine is on, and that wait for a late change to either.
import { attention, hasCode, isStoreFault, toCutoverError } from "../../contracts/errors.js";
import type { VolumeChange, Volumes } from "../../contracts/volume.js";
import { after } from "../../system/deadline.js";
import { formatDuration } from "../../system/durations.js";
import { withinLimit } from "../loop/deadlines.js";
import { BRIEF_MS, SKEW_MARGIN_MS } from "../loop/limits.js";
import { fact, forget, rememberAs } from "../loop/seen.js";
import { defineStep, type StepContext } from "../loop/step.js";
import { openSend, volumeChange, volumeOf } from "../model/volume.js";
import type { VolumeSend } from "../model/volume-records.js";
import { withSignal, type Reader } from "../world.js";
import { assertNoForeignVolumes } from "./refusals.js";
import { ifCloudFails, listAsExpected, lookUp, volumeGone, volumesOf, type Task } from "./task.js";

type Power = Awaited<ReturnType<Volumes["machine"]>>["power"];

/** The machine that has the volume. A read also names one that is only getting or losing it, but an attach `isComplete`. */
export const ATTACHMENT = fact<{ machine: string | null; isComplete?: true }>("new-run", "doubt");
/** Anybody can start a machine at any time, so this holds only for the next step. */
export const POWER = fact<Power>("next-step", "doubt", "new-run");

const POLL_MS = 1000;

function isInEffect({ change, machine }: Pick<VolumeSend, "change" | "machine">, holder: string | null): boolean {
  return change === "attach" ? holder === machine : change === "detach" && holder !== machine;
}

/** A send is seen to have landed when nothing else can have had its effect. */
async function endIfAlone(context: StepContext, { change, machine, count, isMasked }: VolumeSend): Promise<void> {
  if (count === 1 && !isMasked) await context.record({ type: "volume-send-ended", change, machine, how: "landed" });
}

/** Reads the volume's holder, and journals what that shows. A volume that is gone is an error only if it is needed. */
export async function readHolder(context: StepContext, { errand, deadlineMs }: Task): Promise<string | null> {
  const { id, machine: expected, sends } = volumeOf(context.state);
  const moves = sends.filter(({ change }) => change === "attach" || change === "detach");
  const listed = await listAsExpected(
    context,
    deadlineMs,
    (volumes) => moves.length === 0 && volumes.some((one) => one.id === id && one.machine === expected),
  );
  const volume = listed.find((one) => one.id === id);
  if (!volume && errand !== "retire" && errand !== "restore") throw volumeGone(context);
  const holder = volume?.machine ?? null;
  // A restore that this journal does not know of has put another volume in its place, and this one has stale data.
  const wasTaken = expected !== null && moves.length === 0;
  const rivals = listed.filter(({ machine }) => wasTaken || machine !== null);
  if (holder === null && errand !== "retire") assertNoForeignVolumes(rivals, context.state);
  for (const send of moves) if (isInEffect(send, holder)) await endIfAlone(context, send);
  if (holder !== context.state.volume?.machine) await context.record(volumeChange({ machine: holder }));
  return holder;
}

export const readHolderStep = defineStep<Task, string | null>({
  name: "read-volume",
  perform: readHolder,
  respond: (machine) => [rememberAs(ATTACHMENT, { machine })],
  ifFailed: ifCloudFails,
  describe: () => null,
  predict: (_, { state }) => ({ found: volumeOf(state).machine }),
});

/**
 * For going back to a machine that the volume has not left, as far as the journal knows. If the cloud does not answer, the
 * mount shows whether that is so, since no other machine can have a volume whose device is there.
 */
export const confirmHolderStep = defineStep<Task & { machine: string }, { holder: string | null } | "unanswered">({
  name: "confirm-volume",
  async perform(context, task) {
    const { world, signal } = context;
    const read = (own: AbortSignal): Promise<string | null> => readHolder(withSignal(context, own), task);
    try {
      const limitMs = BRIEF_MS + volumesOf(world).readLagMs;
      return { holder: await withinLimit(world.clock, "a question about the volume", limitMs, signal, read) };
    } catch (error) {
      signal.throwIfAborted();
      if (isStoreFault(toCutoverError(error)) || hasCode(error, "volume-gone", "foreign-volume")) throw error;
      return "unanswered";
    }
  },
  respond(found, { machine }) {
    const holder = found === "unanswered" ? machine : found.holder;
    return [rememberAs(ATTACHMENT, { machine: holder, ...(holder === machine && { isComplete: true }) })];
  },
  ifFailed: ifCloudFails,
  describe: () => null,
  predict: ({ machine }) => ({ found: { holder: machine } }),
});

export async function readPower(reader: Reader, machine: string, deadlineMs: number): Promise<Power> {
  return (await lookUp(reader, deadlineMs, (volumes, signal) => volumes.machine(machine, signal))).power;
}

export function heldBy(machine: string): Error {
  return attention(
    "volume-held",
    `The volume is attached to machine ${machine}, which is running, and which cutover cannot make let go of it.`,
    "Shut that machine down, or unmount the volume and detach it. Then run the command again.",
  );
}

interface PowerArgs extends Task {
  machine: string;
  /** A machine that is on is an error, because cutover may not shut it down. */
  mustBeOff: boolean;
  /** What the decision is waiting for, and so what a plan assumes. */
  wanted: Power;
}

export const readPowerStep = defineStep<PowerArgs, Power>({
  name: "read-power",
  async perform(context, { machine, mustBeOff, deadlineMs }) {
    const { world, signal } = context;
    // "Off" lets the volume be detached, so it must not be a stale answer from before the machine was started.
    const first = await readPower(context, machine, deadlineMs);
    if (first === "off") await world.clock.sleep(volumesOf(world).readLagMs, signal);
    const power = first === "off" ? await readPower(context, machine, deadlineMs) : first;
    if (power === "on" && mustBeOff) throw heldBy(machine);
    return power;
  },
  respond: (power, { machine }) => [rememberAs(POWER, power, machine)],
  ifFailed: ifCloudFails,
  describe: () => null,
  predict: ({ wanted }) => ({ found: wanted }),
});

/** Whether the change shows within `ms`. If it does, and its send is the only one open, that send is ended. */
export async function showsWithin(
  context: StepContext,
  task: Task,
  target: { change: VolumeChange; machine: string },
  ms: number,
): Promise<boolean> {
  const { world, signal } = context;
  const { change, machine } = target;
  const leftMs = after(world.clock, ms);
  const shows = async (): Promise<boolean> => {
    if (change === "attach" || change === "detach") return isInEffect(target, await readHolder(context, task));
    const isShown = ((await readPower(context, machine, task.deadlineMs)) === "on") === (change === "power-on");
    const send = isShown && openSend(context.state, machine, [change]);
    // The button and the plug have the same effect, so it shows which has landed only if the other was not sent.
    if (send && change !== "shut-down" && !openSend(context.state, machine, ["shut-down"]))
      await endIfAlone(context, send);
    return isShown;
  };
  while (!(await shows())) {
    if (leftMs() <= 0) return false;
    await world.clock.sleep(POLL_MS, signal);
  }
  return true;
}

/** Waits until a change whose answer was lost has landed, or no longer can. */
export const awaitLateChangeStep = defineStep<Task & { send: VolumeSend }, null>({
  name: "await-late-change",
  perform(context, { send, ...task }) {
    const { world, signal } = context;
    const { clock } = world;
    const { change, machine } = send;
    const { lateChangeMs, readLagMs } = volumesOf(world);
    const isLongPast = clock.date().getTime() - Date.parse(send.at) > lateChangeMs + SKEW_MARGIN_MS;
    const leftMs = after(clock, isLongPast ? 0 : lateChangeMs + readLagMs);
    const title = `Wait up to ${formatDuration(leftMs())} for the ${change} of machine ${machine}, which may still land`;
    return context.show("await-late-change", title, async () => {
      const isOpen = (): boolean => openSend(context.state, machine, [change]) !== undefined;
      if (!isLongPast) await showsWithin(context, task, send, leftMs());
      if (!isOpen()) return [null, "it has landed"];
      await clock.sleep(Math.max(0, leftMs()), signal);
      await context.record({ type: "volume-send-ended", change, machine, how: "expired" });
      return [null];
    });
  },
  respond: () => [forget(ATTACHMENT)],
  ifFailed: ifCloudFails,
  describe: () => null,
  predict: ({ send: { change, machine } }) => ({
    found: null,
    records: [{ type: "volume-send-ended", change, machine, how: "expired" }],
  }),
});
