// Checks production through the address. It takes the lock only to act.
import type { CanaryOptions } from "../contracts/environment.js";
import { CutoverError, invalid, messageOf } from "../contracts/errors.js";
import type { CanaryResult } from "../contracts/results.js";
import type { Conclusion } from "../rollout/conclusion.js";
import { findRelease, label, withRole } from "../rollout/model/queries.js";
import type { Release, State } from "../rollout/model/state.js";
import { observeHolder } from "../rollout/observe.js";
import { firstPass, probeAddress, type Verdict } from "../rollout/probe.js";
import { leftoversOf, reportOpenRun } from "../rollout/reports.js";
import type { Reader } from "../rollout/reader.js";
import { formatDuration } from "../system/durations.js";
import { assertSecretsSet } from "../system/unset-secrets.js";
import { finishGoingBack, isOnWayBack, rollBackAutomatically, undoLateMove } from "./canary-rollback.js";
import { conclusionOf, type Invocation } from "./command.js";
import { findStrays } from "./prune.js";
import { describeRun, waysToEnd } from "./runs.js";
import { addressTrouble } from "./status.js";

const CERTIFICATE_WARNING_MS = 14 * 24 * 60 * 60_000;
/** How often it starts over because a whole run came and went while it was probing. */
const TRIES = 3;

type Answer = Conclusion &
  Partial<Pick<CanaryResult, "checks" | "drifted" | "interrupted">> & { strays?: CanaryResult["leftovers"] };

function attention(code: string, message: string, hint: string): CutoverError {
  return new CutoverError(code, message, { outcome: "attention", hint });
}

async function survey(reader: Reader, { results }: Verdict): Promise<CanaryResult["leftovers"]> {
  const { world, state } = reader;
  const warn = (message: string): void => world.emit({ type: "warning", message });
  const expiry = results.find(({ certExpiresAt }) => certExpiresAt !== null)?.certExpiresAt;
  const leftMs = expiry ? Date.parse(expiry) - world.clock.date().getTime() : Infinity;
  if (leftMs < CERTIFICATE_WARNING_MS) warn(`The certificate expires in ${formatDuration(leftMs)}.`);
  if (state.run) warn(`\`${describeRun(state.run)}\` was abandoned. ${waysToEnd(state, state.run)}`);
  const known = leftoversOf(state);
  const found = await findStrays(reader).catch((error: unknown) => {
    warn(`Could not look for strays: ${messageOf(error)}`);
    return { strays: [], leftAlone: [] };
  });
  const strays = [...found.strays, ...found.leftAlone].filter(({ id }) => !known.some((one) => one.id === id));
  if (known.length + strays.length > 0)
    warn(`There are leftovers: ${[...known, ...strays].map(({ id }) => id).join(", ")}. Run \`cutover prune\`.`);
  return strays;
}

interface Finding {
  /** The release that should be answering. */
  serving: Release;
  verdict: Verdict;
  misplaced: CutoverError | null;
  /** The open run's green had the address when the journal was last written, and blue has it now. */
  hasGoneBack: boolean;
}

async function examine(reader: Reader, host: string | undefined): Promise<Finding> {
  const { world, state } = reader;
  const holder = await observeHolder(reader);
  if (holder.kind === "unknown")
    world.emit({ type: "warning", message: `Could not ask who has the address: ${holder.error.message}` });
  const holding = findRelease(state, holder.kind === "release" ? holder.id : state.holder);
  const serving = state.run?.outcome === null && holding?.id === state.run.green ? holding : withRole(state, "live");
  if (!serving) throw attention("nothing-live", "No release is live.", "Run `cutover deploy <version>`.");
  const verdict = await firstPass(reader, () => probeAddress(reader, serving.version, world.config, { host }));
  const hasGoneBack =
    state.run?.outcome === null && state.holder === state.run.green && holding?.id === state.run.wayBack;
  return { serving, verdict, hasGoneBack, misplaced: addressTrouble(state, holder) };
}

function troubleWith({ serving, verdict, misplaced }: Finding, state: State): CutoverError | null {
  if (misplaced) return misplaced;
  if (verdict.kind !== "passed") {
    const hint = state.run ? "Run `cutover abort` or `cutover rollback`." : "Run `cutover rollback`, or deploy a fix.";
    return attention(
      "checks-failed",
      `${label(serving)} fails its checks through the address: ${verdict.reason}.`,
      hint,
    );
  }
  if (serving.role === "live") return null;
  return attention(
    "abandoned-run",
    `${label(serving)} has the address, but its run was abandoned before it was proven.`,
    "Run `cutover resume` or `cutover abort`.",
  );
}

/** Null where there is nothing that going back would mend. */
async function act(
  call: Invocation,
  reader: Reader,
  finding: Finding,
  trouble: CutoverError | null,
): Promise<Conclusion | null> {
  if (finding.hasGoneBack) return finishGoingBack(call, reader.state);
  if (trouble?.code === "address-misplaced" && !reader.state.run) return undoLateMove(call, trouble);
  return trouble?.code === "checks-failed" ? rollBackAutomatically(call, reader, finding.serving, trouble) : null;
}

export async function canary(call: Invocation, options: CanaryOptions): Promise<Answer> {
  const { lock, config, emit } = call.world;
  const host = options.viaDns ? config.endpoint.host : undefined;
  if (options.viaDns && !host)
    throw invalid("host-required", "--via-dns needs a name to look up.", "Set endpoint.host in the config.");

  const isBusy = async (): Promise<boolean> => {
    const owner = await lock.liveOwner(call.signal);
    if (owner) emit({ type: "info", message: `${owner.user}@${owner.host} is running \`${owner.command}\`.` });
    return owner !== null;
  };
  for (let tries = 1; ; tries++) {
    const wasBusy = await isBusy();
    const state = await call.readExisting();
    if (wasBusy) return { outcome: "busy" };
    if (!state) throw attention("nothing-live", "No release is live.", "Run `cutover deploy <version>`.");
    // Whatever this canary would see, an earlier command has seen enough.
    if (options.rollback && isOnWayBack(state))
      return { ...(await finishGoingBack(call, state)), interrupted: reportOpenRun(state) };
    assertSecretsSet(config, "checks");
    const reader = call.reader(state, { isBrief: options.rollback });
    const finding = await examine(reader, host);
    const trouble = troubleWith(finding, state);
    if (trouble && tries < TRIES && (await call.hasRunAdvanced(state))) continue;

    call.hasDrifted = finding.misplaced !== null;
    const fields = {
      checks: finding.verdict.results,
      drifted: call.hasDrifted,
      interrupted: reportOpenRun(state),
    };
    const acted = options.rollback ? await act(call, reader, finding, trouble) : null;
    const strays = await survey(call.reader(call.state ?? state, { isBrief: acted !== null }), finding.verdict);
    return { ...(acted ?? (trouble ? conclusionOf(trouble) : { outcome: "healthy" })), ...fields, strays };
  }
}
