// Checks production through the address, and by its recent real requests. It takes the lock only to act.
import type { CanaryOptions } from "../contracts/environment.js";
import { attention, invalid, messageOf, type CutoverError } from "../contracts/errors.js";
import type { CanaryResult } from "../contracts/results.js";
import { REQUESTS_FAILING, troubleUnderTraffic } from "../rollout/analysis/recent.js";
import type { Conclusion } from "../rollout/decision/step.js";
import { isOnWayBack } from "../rollout/decision/rollback.js";
import { domainTrouble, fleetTrouble } from "../rollout/hidden-faults.js";
import { machineTrouble } from "../rollout/inspection.js";
import {
  findRelease,
  greenOf,
  hasReached,
  hasTraffic,
  holderOf,
  isRamping,
  label,
  pauseOf,
  withRole,
} from "../rollout/model/queries.js";
import { idleWorkers, previewAuthority } from "../rollout/model/service.js";
import { holderIn } from "../rollout/model/split.js";
import type { Release, State } from "../rollout/model/state.js";
import { observeRouting } from "../rollout/routing.js";
import { BRIEF_MS } from "../rollout/patience.js";
import { firstPass, probeAddress, type Verdict } from "../rollout/probe.js";
import { previewed } from "../rollout/proof.js";
import { leftoversOf, reportOpenRun } from "../rollout/reports.js";
import { SplitProbe } from "../rollout/split-probe.js";
import { pointsAtAddress, saveCertificates } from "../rollout/steps/certify.js";
import { outageOf } from "../rollout/steps/production.js";
import type { Reader } from "../rollout/world.js";
import { formatDuration } from "../system/durations.js";
import { assertSecretsSet } from "../system/unset-secrets.js";
import { finishGoingBack, rollBackAutomatically, tendWorkers, undoLateMove } from "./canary-rollback.js";
import { conclusionOf, type CommandContext } from "./command.js";
import { findStrays } from "./prune.js";
import { describeRun, waysToEnd } from "./runs.js";
import { addressTrouble } from "./status.js";

const CERTIFICATE_WARNING_MS = 14 * 24 * 60 * 60_000;
/** How often it starts over because a whole run came and went while it was probing. */
const TRIES = 3;

type Answer = Conclusion &
  Partial<Pick<CanaryResult, "checks" | "drifted" | "interrupted">> & { strays?: CanaryResult["leftovers"] };

async function survey(reader: Reader, { results }: Verdict): Promise<CanaryResult["leftovers"]> {
  const { world, state } = reader;
  const warn = (message: string): void => world.emit({ type: "warning", message });
  const expiry = results.find(({ certExpiresAt }) => certExpiresAt !== null)?.certExpiresAt;
  const leftMs = expiry ? Date.parse(expiry) - world.clock.date().getTime() : Infinity;
  if (leftMs < CERTIFICATE_WARNING_MS) warn(`The certificate expires in ${formatDuration(leftMs)}.`);
  const { run } = state;
  if (run) warn(`\`${describeRun(run)}\` ${pauseOf(run) ? "is paused" : "was abandoned"}. ${waysToEnd(state, run)}`);
  const known = leftoversOf(state);
  const tagged = await findStrays(reader).catch((error: unknown) => {
    warn(`Could not look for strays: ${messageOf(error)}`);
    return { strays: [], leftAlone: [] };
  });
  const strays = [...tagged.strays, ...tagged.leftAlone].filter(({ id }) => !known.some((one) => one.id === id));
  if (known.length + strays.length > 0)
    warn(`There are leftovers: ${[...known, ...strays].map(({ id }) => id).join(", ")}. Run \`cutover prune\`.`);
  return strays;
}

interface Findings {
  /** The release that should be answering. */
  serving: Release;
  verdict: Verdict;
  misplaced: CutoverError | null;
  /** The open run's green had the address when the journal was last written, and blue has it now. */
  hasGoneBack: boolean;
}

/** Until its domain points at the address, no visitor reaches the release, and no issuer does. */
async function isAwaitingDns(reader: Reader, release: Release): Promise<boolean> {
  const [domain] = previewAuthority(release) === null ? [] : (release.service?.domains ?? []);
  if (domain === undefined || (await pointsAtAddress(reader, domain))) return false;
  reader.world.emit({ type: "warning", message: `${domain} does not point at the address yet.` });
  return true;
}

/** `serving` is green, unless blue is what fails. */
async function lookAtSplit(
  reader: Reader,
  green: Release,
  blue: Release,
): Promise<Pick<Findings, "serving" | "verdict">> {
  const probe = new SplitProbe(green, blue, 4 * BRIEF_MS);
  const { blue: blues, verdict } = await firstPass(reader, async () => {
    const round = await probe.round(reader, reader.world.config);
    return { ...round, verdict: round.blue ?? round, kind: round.blue ? "failed" : round.kind };
  });
  return { serving: blues ? blue : green, verdict };
}

async function lookAtProduction(reader: Reader, host: string | undefined): Promise<Findings> {
  const { world, state } = reader;
  const routing = await observeRouting(reader);
  if (routing.kind === "unknown")
    world.emit({ type: "warning", message: `Could not ask who has the address: ${routing.error.message}` });
  const split = routing.kind === "known" ? routing.split : state.traffic.seen;
  const [green, live] = [greenOf(state), withRole(state, "live")];
  if (state.run?.outcome === null && green && live && split[green.id] && split[live.id])
    return {
      ...(await lookAtSplit(reader, green, live)),
      hasGoneBack: false,
      misplaced: addressTrouble(state, routing),
    };
  const holding = findRelease(state, (routing.kind === "known" ? holderIn(routing.split) : null) ?? holderOf(state));
  const serving = state.run?.outcome === null && holding?.id === state.run.green ? holding : live;
  if (!serving) throw attention("nothing-live", "No release is live.", "Run `cutover deploy <version>`.");
  const suite =
    host === undefined && (await isAwaitingDns(reader, serving)) ? previewed(world.config, serving) : world.config;
  const verdict = await firstPass(reader, () => probeAddress(reader, serving.version, suite, { host }));
  const hasGoneBack =
    state.run?.outcome === null &&
    hasTraffic(state, state.run.green) &&
    holding?.id === holderIn(state.run.wayBack ?? {});
  return { serving, verdict, hasGoneBack, misplaced: addressTrouble(state, routing) };
}

function troubleWith({ serving, verdict, misplaced }: Findings, state: State): CutoverError | null {
  if (misplaced) return misplaced;
  if (verdict.kind !== "passed") {
    const hint = state.run ? "Run `cutover abort` or `cutover rollback`." : "Run `cutover rollback`, or deploy a fix.";
    return attention(
      "checks-failed",
      `${label(serving)} fails its checks through the address: ${verdict.reason}.`,
      hint,
    );
  }
  if (serving.role === "live" || pauseOf(state.run)) return null;
  return attention(
    "abandoned-run",
    `${label(serving)} has ${isRamping(state) ? "a share of the traffic" : "the address"}, but its run was abandoned before it was proven.`,
    "Run `cutover resume` or `cutover abort`.",
  );
}

/** For a release that passes its checks. While two share the traffic, that is green. */
function troubleWithRequests(reader: Reader, { serving }: Findings): Promise<CutoverError | null> {
  const back = reader.state.run ? "`cutover abort`" : "`cutover rollback`";
  return troubleUnderTraffic(reader, serving, `See why with \`cutover logs\`. Then run ${back}, or deploy a fix.`);
}

/** Null where there is nothing that going back would mend. */
async function act(
  context: CommandContext,
  reader: Reader,
  found: Findings,
  trouble: CutoverError | null,
): Promise<Conclusion | null> {
  if (found.hasGoneBack) return finishGoingBack(context, reader.state);
  if (trouble?.code === "address-misplaced" && !reader.state.run) return undoLateMove(context, trouble);
  if (trouble?.code !== "checks-failed" && trouble?.code !== REQUESTS_FAILING) return null;
  return rollBackAutomatically(context, reader, found.serving, trouble);
}

/** What the checks cannot see. Going back is left to a person, since the fault may be a job's, or a database's. */
async function troubleInside(context: CommandContext, state: State, { id }: Release): Promise<CutoverError | null> {
  const serving = findRelease(state, id);
  let trouble = idleWorkers(state);
  for (const look of [fleetTrouble, machineTrouble, domainTrouble])
    if (serving) trouble ??= await look(context.reader(state), serving);
  return trouble && (await context.hasRunAdvanced(state)) ? null : trouble;
}

/** A run may hold the lock for long before it touches the traffic. Until then, production is looked at all the same. */
async function lookBesideRun(context: CommandContext, state: State | null): Promise<Answer> {
  const isSettled = (one: State | null): one is State =>
    one !== null && one.switch === null && one.run?.command !== "destroy" && !hasReached(one.run, "prepared");
  const live = isSettled(state) ? withRole(state, "live") : undefined;
  if (!state || !live || !hasTraffic(state, live.id)) return { outcome: "busy" };
  const outage = await outageOf(context.reader(state), live);
  if (!outage || (await context.hasRunAdvanced(state)) || !isSettled(context.state)) return { outcome: "busy" };
  return { ...conclusionOf(outage), failing: true };
}

export async function canary(context: CommandContext, options: CanaryOptions): Promise<Answer> {
  const { lock, config, emit } = context.world;
  const host = options.viaDns ? config.endpoint.host : undefined;
  if (options.viaDns && !host)
    throw invalid("host-required", "--via-dns needs a name to look up.", "Set endpoint.host in the config.");

  const isBusy = async (): Promise<boolean> => {
    const owner = await lock.liveOwner(context.signal);
    if (owner) emit({ type: "info", message: `${owner.user}@${owner.host} is running \`${owner.command}\`.` });
    return owner !== null;
  };
  for (let tries = 1; ; tries++) {
    const wasBusy = await isBusy();
    const state = await context.readExisting();
    if (wasBusy) return lookBesideRun(context, state);
    if (!state) throw attention("nothing-live", "No release is live.", "Run `cutover deploy <version>`.");
    // Whatever this canary would see, an earlier command has seen enough.
    if (options.rollback && isOnWayBack(state))
      return { ...(await finishGoingBack(context, state)), interrupted: reportOpenRun(state) };
    assertSecretsSet(config, "checks");
    const reader = context.reader(state, { isBrief: options.rollback });
    const found = await lookAtProduction(reader, host);
    const trouble = troubleWith(found, state) ?? (await troubleWithRequests(reader, found));
    if (trouble && tries < TRIES && (await context.hasRunAdvanced(state))) continue;

    context.hasDrifted = found.misplaced !== null;
    const fields = {
      checks: found.verdict.results,
      drifted: context.hasDrifted,
      interrupted: pauseOf(state.run) ? null : reportOpenRun(state),
    };
    const acted = options.rollback ? await act(context, reader, found, trouble) : null;
    if (!trouble) await saveCertificates(reader, found.serving);
    if (!trouble && options.rollback) await tendWorkers(context, state);
    const worst = trouble ?? (await troubleInside(context, context.state ?? state, found.serving));
    const strays = await survey(context.reader(context.state ?? state, { isBrief: acted !== null }), found.verdict);
    return { ...(acted ?? (worst ? conclusionOf(worst) : { outcome: "healthy" })), ...fields, strays };
  }
}
