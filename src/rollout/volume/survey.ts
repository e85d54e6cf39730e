// The steps that find out, while the app still serves, whatever could stop a handover.
import { CutoverError, hasCode, OutsideFault } from "../../contracts/errors.js";
import { passed } from "../health/check.js";
import { probeWaiting } from "../health/probe-waiting.js";
import { fact, rememberAs } from "../loop/seen.js";
import { defineStep, type StepContext } from "../loop/step.js";
import { AFTER_A_DEATH, blamed, BRIEFLY, overSsh } from "../machines/ssh.js";
import { certain, hasTraffic, label, releaseWithMachine, withRole } from "../model/queries.js";
import type { Release, State } from "../model/state.js";
import { carryOverFor, isWaiting, lastServing, newPaths, volumeOf } from "../model/volume.js";
import type { Reader, World } from "../world.js";
import { ATTACHMENT, heldBy, readHolder, readPower } from "./attachment.js";
import type { MachineTask } from "./mount.js";
import { ifMachineFails, lookUp, losesSshWithAddress, unhurried } from "./task.js";

/**
 * Which goes to green first. The "address" does if the handover stops the app that serves, so that its visitors wait at
 * green. With no such app the "volume" does, and a release that fails with the data never gets the address. If the live
 * release could not be reached without the address, it is "volume-in-switch": its visitors wait there, and are relayed.
 */
type First = "address" | "volume" | "volume-in-switch";

export const FIRST_TO_MOVE = fact<First>("new-run");

interface Survey {
  holder: string | null;
  first: First;
}

function firstToMove(world: World, stopsApp: boolean): First {
  if (!stopsApp) return "volume";
  return losesSshWithAddress(world) ? "volume-in-switch" : "address";
}

/** The live release, if it serves and has to be stopped before green can. */
function releaseToStop(state: State, green: Release, holder: string | null): Release | undefined {
  const live = withRole(state, "live");
  const hasData = live?.machines.some(({ id }) => id === holder) || carryOverFor(state, green)?.from.id === live?.id;
  return live && hasData && hasTraffic(state, live.id) && !isWaiting(live) ? live : undefined;
}

export const surveyStep = defineStep<MachineTask, Survey>({
  name: "survey",
  async perform(given, task) {
    const context = unhurried(given);
    const { release: green, deadlineMs } = task;
    const [holder] = await Promise.all([readHolder(context, task), assertSameZone(context, task)]);
    const isForeign = holder !== null && !releaseWithMachine(context.state, holder);
    if (isForeign && (await readPower(context, holder, deadlineMs)) === "on") throw heldBy(holder);
    await assertSourceAnswers(context, green);
    await assertWayBack(context, task);
    warnIfNoSource(context, green);
    const machine = releaseToStop(context.state, green, holder)?.machines[0];
    const isServing = machine !== undefined && (await readPower(context, machine.id, deadlineMs)) === "on";
    return { holder, first: firstToMove(context.world, isServing) };
  },
  respond: ({ holder, first }, { release }) => [
    rememberAs(ATTACHMENT, { machine: holder }),
    rememberAs(FIRST_TO_MOVE, first, release.id),
  ],
  describe: () => null,
  predict({ release }, { state }, { world }) {
    warnIfNoSource({ world, state }, release);
    const holder = volumeOf(state).machine;
    return {
      found: {
        holder,
        first: firstToMove(world, releaseToStop(state, release, holder) !== undefined),
      },
    };
  },
});

/** A program of the user's own may have put the machine anywhere. */
async function assertSameZone(context: StepContext, { release, deadlineMs }: MachineTask): Promise<void> {
  const { id } = certain(release.machines[0], "machine");
  const { zone } = await lookUp(context, deadlineMs, (volumes, signal) => volumes.machine(id, signal));
  const needed = volumeOf(context.state).zone;
  if (release.machines.length === 1 && (zone ?? needed) === needed) return;
  const message =
    release.machines.length > 1
      ? `${label(release)} has ${release.machines.length} machines, and only one can have the volume.`
      : `The machine of ${label(release)} is in ${zone ?? ""}, and cannot have the volume, which is in ${needed}.`;
  throw new CutoverError("volume-refused", message, { hint: `Have the config make one machine, in ${needed}.` });
}

/** A rollback since the volume was made may have left the app in another zone, to which the volume could not go back. */
async function assertWayBack(context: StepContext, { release: green, deadlineMs }: MachineTask): Promise<void> {
  const { id, zone: needed, paths, isUntried } = volumeOf(context.state);
  // An adopted volume may have data, so it cannot be made anew.
  const from = paths.length === 0 && !isUntried ? carryOverFor(context.state, green)?.from : undefined;
  if (!from) return;
  const machine = certain(from.machines[0], "machine").id;
  const { zone } = await lookUp(context, deadlineMs, (volumes, signal) => volumes.machine(machine, signal));
  if ((zone ?? needed) === needed) return;
  const message = `${label(from)} is in ${zone ?? ""}, and the volume in ${needed}, so there would be no way back.`;
  // It is part of the message, because trouble with production replaces a hint.
  const wayOut = `If ${id} has no data that you need, delete it in the cloud's console, run \`cutover adopt\`, and deploy again.`;
  throw new CutoverError("volume-refused", `${message} ${wayOut}`);
}

/** Files can be copied only out of containers that this journal has made. */
function warnIfNoSource({ world, state }: Pick<Reader, "world" | "state">, green: Release): void {
  const [from, paths] = [lastServing(state), newPaths(state, green)];
  if (!from || from.service || paths.length === 0) return;
  const message = `${label(green)} starts without what ${label(from)} has at ${paths.join(", ")}, because cutover cannot copy from a release that it did not start as a service. Copy the data in with \`cutover exec\`.`;
  world.emit({ type: "warning", message });
}

/** A machine that is gone has nothing left to copy. One that is only off or silent still has the data. */
async function assertSourceAnswers(context: StepContext, green: Release): Promise<void> {
  const { from, paths } = carryOverFor(context.state, green) ?? {};
  if (!from || !paths) return;
  await overSsh(context, from, certain(from.machines[0], "machine"), BRIEFLY, (host, signal) =>
    context.world.remote.connect(host, signal),
  ).catch((cause: unknown) => {
    context.signal.throwIfAborted();
    if (hasCode(cause, "machine-gone")) {
      const loss = `The machine of ${label(from)} is gone, so ${label(green)} starts without what it had at ${paths.join(", ")}.`;
      return context.world.emit({ type: "warning", message: loss });
    }
    const message = `${label(from)} does not answer over SSH, so its data at ${paths.join(", ")} cannot be copied to the volume.`;
    const hint = "Make its machine answer, and deploy again. To start without that data, delete the machine first.";
    throw new CutoverError("data-on-machine", message, { hint, cause });
  });
}

/** Takes the place of the last round of checks before a move, for a release whose app is stopped. */
export const checkReadyStep = defineStep<MachineTask, null>({
  name: "check-ready",
  async perform(context, { release, retryMs }) {
    const { kind, reason } = await probeWaiting(context, release, retryMs);
    if (kind === "passed") return null;
    const code = kind === "dead" ? "machine-died" : kind === "unreachable" ? "ssh-unreachable" : "machine-failing";
    throw blamed(release, new OutsideFault(code, reason, { hint: AFTER_A_DEATH }));
  },
  respond: (_, { release }) => passed(release),
  ifFailed: ifMachineFails,
  describe: () => null,
  predict: () => ({ found: null }),
});
