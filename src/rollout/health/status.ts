// For `cutover status`: finds what is wrong with production, mostly by asking the cloud.
import { attention, isStoreFault, toCutoverError, type CutoverError } from "../../contracts/errors.js";
import type { Invocation } from "../loop/invocation.js";
import { warnOfOpenDoors } from "../machines/doors.js";
import { findDeath } from "../machines/locate.js";
import { greenOf, isGoingBack, label, ownsAnything, pauseOf, withRole } from "../model/queries.js";
import { addressTrouble, machinesOutsideBalancer, type Routing } from "../model/routing.js";
import { idleService } from "../model/service.js";
import type { Release, State } from "../model/state.js";
import { stoppedApp } from "../model/volume.js";
import { warnOfSpare } from "../spare/warnings.js";
import { requireRouting } from "../traffic/routing.js";
import type { World } from "../world.js";
import { outageOf } from "./production.js";

function warnOfIdleMachines({ world }: Invocation, routing: Routing, live: Release | undefined): void {
  const idle = live ? machinesOutsideBalancer(world.router, routing, live) : [];
  if (idle.length > 0)
    world.emit({
      type: "warning",
      message: `These machines of the live release are not in the balancer: ${idle.join(", ")}.`,
    });
}

/** `status` runs checks only if the last run left the live release failing, to see whether it has recovered. */
async function lastingTrouble(invocation: Invocation, state: State): Promise<CutoverError | null> {
  const live = withRole(state, "live");
  const isSuspect = live !== undefined && state.failing === live.id && !state.run;
  const trouble = (isSuspect ? await outageOf(invocation.reader(state), live) : null) ?? idleService(state);
  return trouble && (await invocation.hasRunAdvanced(state)) ? null : trouble;
}

async function findTrouble(invocation: Invocation, isRunning: boolean): Promise<CutoverError | null> {
  const state = await invocation.readExisting();
  if (!state || !ownsAnything(state) || state.run?.command === "destroy") return null;
  const reader = invocation.reader(state);
  const routing = await requireRouting(reader);
  const live = withRole(state, "live");
  const green = greenOf(state);
  const split = routing.kind === "known" ? routing.split : {};
  const whatItHas = ({ id }: Release): string =>
    split[id] === 100 ? "the address" : `${split[id] ?? 0}% of the traffic`;
  if (!isRunning && isGoingBack(state) && green && split[green.id]) {
    const message = `${label(green)} has ${whatItHas(green)}, although its run has failed or was stopped: going back is unfinished.`;
    return attention("way-back-blocked", message, "Finish it with `cutover resume`.");
  }
  const serving = [pauseOf(state.run) && green, live].filter((one): one is Release => Boolean(one && split[one.id]));
  const deaths = await Promise.all(serving.map((release) => findDeath(reader, release)));
  const trouble = addressTrouble(state, routing);
  if (trouble && (isRunning || (await invocation.hasRunAdvanced(state)))) return null;
  invocation.hasDrifted = trouble !== null;
  const index = deaths.findIndex((death) => death !== null);
  const stricken = serving[index];
  if (!trouble && !stricken) warnOfIdleMachines(invocation, routing, live);
  if (trouble) return trouble;
  if (!stricken) return isRunning ? null : lastingTrouble(invocation, state);
  const hint = "Replace it with `cutover deploy <version>`, or go back with `cutover rollback`.";
  return attention(
    "machine-died",
    `${label(stricken)} has ${whatItHas(stricken)}, but its ${deaths[index] ?? ""}.`,
    hint,
  );
}

/** Warns of what does no harm yet: a live release that was never proven, and doors that were left open. */
function warnOfRisks(world: World, state: State): void {
  const live = withRole(state, "live");
  if (live && !live.proven && !live.adopted)
    world.emit({ type: "warning", message: `${label(live)} is live, but was never proven.` });
  warnOfOpenDoors(world, state);
}

/** What is wrong with production, or null. `isRunning` says that another process is working on the open run. */
export async function diagnose(invocation: Invocation, isRunning: boolean): Promise<CutoverError | null> {
  const { emit } = invocation.world;
  const trouble = await findTrouble(invocation, isRunning).catch((thrown: unknown) => {
    invocation.signal.throwIfAborted();
    const error = toCutoverError(thrown);
    // A refused token is an error and no mere warning: it will stay refused, and would stop the next rollback too.
    if (
      isStoreFault(error) ||
      ["settings-changed", "cloud-denied"].includes(error.code) ||
      error.outcome === "attention"
    )
      return error;
    const message = `This is the journal's word alone, because the cloud could not be asked: ${error.message}`;
    emit({ type: "warning", message });
    return invocation.state && !isRunning ? stoppedApp(invocation.state) : null;
  });
  if (invocation.state) warnOfRisks(invocation.world, invocation.state);
  if (invocation.state && !trouble) await warnOfSpare(invocation.reader(invocation.state, { isBrief: true }));
  return trouble;
}
