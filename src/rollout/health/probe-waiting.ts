// Finds out whether a release whose app is stopped could take the volume and serve. It has no app to run the checks on.
import { hasCode, messageOf } from "../../contracts/errors.js";
import { findDeath } from "../machines/locate.js";
import { BRIEFLY, isFoundOnMachine, overSsh, type Allowance } from "../machines/ssh.js";
import { certain } from "../model/queries.js";
import type { Release } from "../model/state.js";
import { whyUnfit } from "../model/volume.js";
import { aside, type Reader } from "../world.js";
import { unprobed, type Verdict } from "./round.js";

export function askWhyNotReady(reader: Reader, release: Release, allowance: Allowance): Promise<string | null> {
  return overSsh(reader, release, certain(release.machines[0], "machine"), allowance, (host, signal) =>
    reader.world.remote.whyNotReady(host, signal),
  );
}

export async function probeWaiting(given: Reader, release: Release, retryMs = BRIEFLY.retryMs): Promise<Verdict> {
  const reader = aside(given);
  const unfit = whyUnfit(reader.state, release);
  if (unfit) return unprobed("fatal", unfit);
  // An adopted machine is off while another has the volume, and is powered on to get it back.
  if (release.adopted) {
    const death = release.volume?.wasShutDown ? null : await findDeath(reader, release);
    return unprobed(death ? "dead" : "passed", death ?? "");
  }
  try {
    const allowance = { limitMs: BRIEFLY.limitMs + (retryMs ?? 0), retryMs };
    const obstacle = await askWhyNotReady(reader, release, allowance);
    return unprobed(obstacle === null ? "passed" : "fatal", obstacle ?? "");
  } catch (error) {
    reader.signal.throwIfAborted();
    const kind = hasCode(error, "machine-gone", "machine-died")
      ? "dead"
      : isFoundOnMachine(error)
        ? "fatal"
        : "unreachable";
    return unprobed(kind, messageOf(error).replace(/\.$/, ""));
  }
}
