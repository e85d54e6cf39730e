// The steps that confirm that the address answers as the release which should have it.
import { after, persistently } from "../../system/deadline.js";
import { formatDuration } from "../../system/durations.js";
import { expectFaults, MOVE } from "../loop/expected-faults.js";
import { fact, forget, remember, rememberAs } from "../loop/seen.js";
import { defineStep, record, type Reaction, type StepContext } from "../loop/step.js";
import type { Finding } from "../loop/timeline.js";
import type { Known } from "../loop/view.js";
import { DIFFERS } from "../machines/create.js";
import { isSwitchingTo, label, withRole } from "../model/queries.js";
import { isAllOn } from "../model/routing.js";
import { isBalancer } from "../model/shares.js";
import type { Release } from "../model/state.js";
import { saveCertificates } from "../service/certificates.js";
import { hasTagMoved } from "../service/moved-tag.js";
import { FIRST_TRY_AT, RETARGETED, RULED_OUT } from "../traffic/route.js";
import { readRouting } from "../traffic/routing.js";
import { withLimits, type Progress, type Reader } from "../world.js";
import { fleetTrouble } from "./hidden-faults.js";
import { workerTrouble } from "./inspection.js";
import { trafficFailure, type Rounds } from "./monitor.js";
import { probeAddress } from "./probe-address.js";
import { probeKnownMachines } from "./probe-machines.js";
import { previewed } from "./proof.js";
import { firstPass, type Verdict } from "./round.js";

const OWN_PROBE_MS = 1000;

/** The release has passed its checks through the address. */
export const CONFIRMED = fact("traffic-moved", "new-run", "doubt");
/**
 * The replies or the cloud have shown that this very release answers at the address, and not another of the same
 * version.
 */
export const TOLD_APART = fact("traffic-moved");
/** A check that the release was proven with could not be run. */
export const PARTLY_CHECKED = fact("new-run");

interface ConfirmArgs {
  release: Release;
  passes: number;
  /** For how long the address may go on answering as another release. */
  deadlineMs: number;
  /**
   * Set if the live release has just left a balancer that does not say whether this one has joined. For this long, a reply
   * that could be from either proves nothing.
   */
  handoverMs?: number | undefined;
}

interface Confirmation {
  isToldApart: boolean;
  isPartlyChecked: boolean;
}

export const confirmStep = defineStep<ConfirmArgs, Confirmation>({
  name: "confirm",
  perform: (context, args) =>
    context.show("confirm", `Confirm ${label(args.release)} through the address`, (progress) =>
      context.monitor.watch(context, args.release, (rounds) => untilConfirmed(context, args, rounds, progress)),
    ),
  respond: ({ isToldApart, isPartlyChecked }, { release: { id } }) => [
    remember(CONFIRMED, id),
    ...(isToldApart ? [remember(TOLD_APART, id)] : []),
    ...(isPartlyChecked ? [remember(PARTLY_CHECKED, id)] : []),
  ],
  ifFailed({ error, purpose }, { release }, known) {
    const isMachineAtFault = purpose === "back" && error.code === "failed-under-traffic" && !isBalancer(known.router);
    return isMachineAtFault ? tryAnotherMachine(known, release) : null;
  },
  describe: () => "Confirm it through the address",
  predict: () => ({ found: { isToldApart: false, isPartlyChecked: false } }),
});

async function untilConfirmed(
  context: StepContext,
  { release, passes, deadlineMs, handoverMs }: ConfirmArgs,
  rounds: Rounds,
  progress: Progress,
): Promise<Finding<Confirmation>> {
  const { clock, config } = context.world;
  const leftMs = after(clock, deadlineMs);
  const handoverLeftMs = after(clock, handoverMs ?? 0);
  const wordsFor = expectFaults(clock, MOVE, deadlineMs);
  for (let streak = 0, failures = 0; ;) {
    const mayBeBlues = handoverLeftMs() > 0;
    const round = await rounds.next();
    const { kind, reason, isEarlier, isToldApart } = round;
    streak = kind === "passed" ? streak + 1 : 0;
    failures = kind === "passed" || isEarlier ? 0 : failures + 1;
    const tally = `${Math.min(streak, passes)}/${passes} rounds passed`;
    if (streak >= passes && !(mayBeBlues && looksLikeBlue(context, release, round))) {
      warnIfAlike(context, release, isToldApart);
      return [{ isToldApart, isPartlyChecked: Boolean(rounds.suite.missing?.length) }, tally];
    }
    progress(kind === "passed" ? tally : isEarlier ? wordsFor(reason) : reason);
    if (handoverMs !== undefined && failures > config.failureLimit && (await hasNotJoined(context, release, rounds))) {
      const what = `passes its checks at its own address, but the balancer does not seem to send it requests: ${reason}`;
      throw trafficFailure(release, what, round, "switch-not-seen");
    }
    if (isEarlier && leftMs() <= 0) {
      const what = `has the address, which still answered as another release after ${formatDuration(deadlineMs)}: ${reason}`;
      throw trafficFailure(release, what, round, "switch-not-seen");
    }
    if (kind !== "passed" && !isEarlier && rounds.leftMs() <= 0)
      throw trafficFailure(
        release,
        `failed through the address for ${formatDuration(rounds.outage.ms)}: ${reason}`,
        round,
      );
    await rounds.pause();
  }
}

function looksLikeBlue({ state }: Reader, release: Release, { releases, results }: Verdict): boolean {
  const blue = withRole(state, "live");
  if (!blue || releases.includes(release.id)) return false;
  return [null, release.version].includes(blue.version) || results.every(({ version }) => version === null);
}

/** For a release that fails through the balancer. If no reply ever showed that it joined, waiting only prolongs the outage. */
async function hasNotJoined(reader: Reader, release: Release, { suite }: Rounds): Promise<boolean> {
  const own = await probeKnownMachines(reader, release, suite, [], OWN_PROBE_MS);
  return own.kind === "passed" && looksLikeBlue(reader, release, own);
}

function warnIfAlike({ world, state }: StepContext, release: Release, isToldApart: boolean): void {
  const blue = withRole(state, "live");
  if (isToldApart || world.router.read || !blue || blue.id === release.id) return;
  const message = `The checks cannot tell ${label(release)} from ${label(blue)}, and the platform has no \`holder\`, so nothing shows that the address has moved. Have a checked reply name its release's id, or add \`holder\`.`;
  world.emit({ type: "warning", message });
}

/**
 * After blue has failed with the floating IP, picks its next machine for the address. Null once all have been tried.
 */
function tryAnotherMachine({ state, seen }: Known, { id, machines: [failed, ...others] }: Release): Reaction[] | null {
  const ruledOut = seen.get(RULED_OUT) ?? [];
  const next = others.find((machine) => !ruledOut.includes(machine.id));
  if (!failed || !next || !isSwitchingTo(state, id)) return null;
  return [
    rememberAs(RULED_OUT, [...ruledOut, failed.id]),
    remember(RETARGETED),
    forget(FIRST_TRY_AT),
    record({ type: "machine-chosen", release: id, machine: next.id }),
  ];
}

/**
 * Waits for the cloud to say which release has the address. It is needed when the checks cannot tell green from blue.
 */
export const awaitHolderStep = defineStep<{ release: Release; deadlineMs: number }, { hasAddress: boolean }>({
  name: "await-holder",
  perform: (context, { release, deadlineMs }) =>
    context.show("await-holder", `Wait for the cloud to say whether ${label(release)} has the address`, async () => {
      const routing = await persistently(context.world.clock, deadlineMs, context.signal, async () => {
        const read = await readRouting(withLimits(context, { isBrief: false }));
        if (read.kind === "unknown") throw read.error;
        return read;
      });
      return [{ hasAddress: isAllOn(routing, release.id) }];
    }),
  respond: ({ hasAddress }, { release }) => (hasAddress ? [remember(TOLD_APART, release.id)] : []),
  ifFailed: ({ error }) => [{ kind: "give-up", error }],
  describe: () => null,
  predict: () => ({ found: { hasAddress: true } }),
});

/** Before a deploy ends as "unchanged", makes sure that the live release really serves. If not, it is replaced. */
export const verifyLiveStep = defineStep<{ release: Release }, "serves" | "differs">({
  name: "verify-live",
  perform: (context, { release }) =>
    context.show("verify", `See whether the address serves ${label(release)}`, async () => {
      const reason = await reasonToReplace(context, release);
      if (reason !== null) return ["differs", reason];
      await saveCertificates(context, release);
      return ["serves", "it does"];
    }),
  respond: (found, { release }) => [remember(found === "serves" ? CONFIRMED : DIFFERS, release.id)],
  describe: () => null,
  predict: async ({ release }, _, reader) => ({
    found: (await reasonToReplace(reader, release)) === null ? "serves" : "differs",
  }),
});

async function reasonToReplace(reader: Reader, live: Release): Promise<string | null> {
  const suite = previewed(reader.world.config, live);
  const { kind, reason } = await firstPass(reader, () => probeAddress(reader, live.version, suite));
  if (kind !== "passed") return `it does not, so it will be replaced: ${reason}`;
  if (await hasTagMoved(reader, live)) return "it will be replaced: another image has been pushed under its name";
  const trouble = (await fleetTrouble(reader, live)) ?? (await workerTrouble(reader, live));
  return trouble && `it will be replaced: ${trouble.message}`;
}
