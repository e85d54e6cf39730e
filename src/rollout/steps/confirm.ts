// Rounds through the address after a switch, until it answers as the new holder.
import { persistently } from "../../system/deadline.js";
import { formatDuration } from "../../system/durations.js";
import { isAllOn, type Observation } from "../decision/view.js";
import { fleetTrouble } from "../hidden-faults.js";
import { workerTrouble } from "../inspection.js";
import { label, withRole } from "../model/queries.js";
import type { Release } from "../model/state.js";
import { hasTagMoved } from "../moved-tag.js";
import { firstPass, probeAddress } from "../probe.js";
import { previewed } from "../proof.js";
import { withRounds } from "../rounds.js";
import { readRouting } from "../routing.js";
import { DONE, type Finding, type StepContext } from "../session.js";
import type { Reader } from "../world.js";
import { saveCertificates } from "./certify.js";

function warnIfAlike({ world, state }: StepContext, release: Release, isToldApart: boolean): void {
  const blue = withRole(state, "live");
  if (isToldApart || world.router.read || !blue || blue.id === release.id) return;
  const message = `The checks cannot tell ${label(release)} from ${label(blue)}, and the platform has no \`holder\`, so nothing shows that the address has moved. Have a checked reply name its release's id, or add \`holder\`.`;
  world.emit({ type: "warning", message });
}

export function confirm(context: StepContext, release: Release): Promise<Observation> {
  const { session, world } = context;
  const { clock, config } = world;
  return session.step("confirm", `Confirm ${label(release)} through the address`, (progress) =>
    withRounds(context, release, async (rounds) => {
      const { outage } = rounds;
      const deadline = clock.now() + config.switchDeadlineMs;
      for (let streak = 0; ;) {
        const round = await rounds.next();
        const { kind, reason, isEarlier } = round;
        streak = kind === "passed" ? streak + 1 : 0;
        if (streak >= config.passes) {
          const { isToldApart } = round;
          const isPartly = Boolean(rounds.suite.missing?.length);
          warnIfAlike(context, release, isToldApart);
          return [
            { kind: "confirmed", release: release.id, isToldApart, isPartly },
            `${streak}/${config.passes} rounds passed`,
          ];
        }
        progress(kind === "passed" ? `${streak}/${config.passes} rounds passed` : reason);
        if (isEarlier && clock.now() >= deadline) {
          const what = `has the address, which still answered as another release after ${formatDuration(config.switchDeadlineMs)}: ${reason}`;
          throw rounds.failure(what, round, "switch-not-seen");
        }
        if (kind !== "passed" && !isEarlier && outage.leftMs <= 0)
          throw rounds.failure(`failed through the address for ${formatDuration(outage.outageMs)}: ${reason}`, round);
        await rounds.pause();
      }
    }),
  );
}

/** For a green that the checks cannot tell from blue. */
export function awaitHolder(context: StepContext, green: Release): Promise<Observation> {
  const { session, world, signal } = context;
  return session.step("await-holder", `Wait for the cloud to say whether ${label(green)} has the address`, async () => {
    session.patience.isBrief = false;
    const routing = await persistently(world.clock, world.config.switchDeadlineMs, signal, async () => {
      const read = await readRouting(context);
      if (read.kind === "unknown") throw read.error;
      return read;
    });
    return [isAllOn(routing, green.id) ? { kind: "told-apart", release: green.id } : DONE];
  });
}

/** For a deploy that would leave the live release as it is. */
export async function probeLive(reader: Reader, live: Release): Promise<Finding> {
  const { id, version } = live;
  const suite = previewed(reader.world.config, live);
  const { kind, reason } = await firstPass(reader, () => probeAddress(reader, version, suite));
  if (kind !== "passed") return [{ kind: "differs", release: id }, `it does not, so it will be replaced: ${reason}`];
  if (await hasTagMoved(reader, live))
    return [{ kind: "differs", release: id }, "it will be replaced: another image has been pushed under its name"];
  const trouble = (await fleetTrouble(reader, live)) ?? (await workerTrouble(reader, live));
  return trouble
    ? [{ kind: "differs", release: id }, `it will be replaced: ${trouble.message}`]
    : [{ kind: "confirmed", release: id }, "it does"];
}

export function verifyLive(context: StepContext, live: Release): Promise<Observation> {
  return context.session.step("verify", `See whether the address serves ${label(live)}`, async () => {
    const finding = await probeLive(context, live);
    if (finding[0].kind === "confirmed") await saveCertificates(context, live);
    return finding;
  });
}
