// `cutover canary`: checks production through the address, and by its recent real requests. It takes the lock only to
// act.
import type { CanaryOptions } from "../contracts/environment.js";
import { attention, invalid } from "../contracts/errors.js";
import type { CanaryResult } from "../contracts/results.js";
import {
  examineProduction,
  followUp,
  outageOf,
  type Conclusion,
  type Findings,
  type Reader,
} from "../rollout/index.js";
import { hasReached, hasTraffic, pauseOf, withRole } from "../rollout/model/queries.js";
import { reportOpenRun } from "../rollout/model/reports.js";
import { isOnWayBack } from "../rollout/model/rollback.js";
import { PREPARE } from "../rollout/model/spare.js";
import type { State } from "../rollout/model/state.js";
import { assertSecretsSet } from "../system/unset-secrets.js";
import { finishGoingBack, rollBackAutomatically, tendWorkers, undoLateMove } from "./canary-rollback.js";
import { conclusionOf, type CommandContext } from "./command.js";

/** How many times the canary looks, if a run keeps changing production while it does. */
const TRIES = 3;

type Answer = Conclusion &
  Partial<Pick<CanaryResult, "checks" | "drifted" | "interrupted">> & { strays?: CanaryResult["leftovers"] };

/** Goes back if that can mend the trouble. Returns null if it cannot. */
async function act(context: CommandContext, reader: Reader, found: Findings): Promise<Conclusion | null> {
  const { trouble } = found;
  if (found.hasGoneBack) return finishGoingBack(context, reader.state);
  if (trouble?.code === "address-misplaced" && !reader.state.run) return undoLateMove(context, trouble);
  if (trouble?.code !== "checks-failed" && trouble?.code !== "requests-failing") return null;
  return rollBackAutomatically(context, reader, found.serving, trouble);
}

/**
 * Checks production while another command has the lock, since a run may take long before it touches the traffic. Once
 * it has, the answer is "busy".
 */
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
    // Making a spare never touches production, and gives way if the canary has to act.
    if (!owner || owner.command === PREPARE) return false;
    emit({ type: "info", message: `${owner.user}@${owner.host} is running \`${owner.command}\`.` });
    return true;
  };
  for (let tries = 1; ; tries++) {
    const wasBusy = await isBusy();
    const state = await context.readExisting();
    if (wasBusy) return lookBesideRun(context, state);
    if (!state) throw attention("nothing-live", "No release is live.", "Run `cutover deploy <version>`.");
    // An earlier command has already decided to go back, so finish that whatever the checks would say now.
    if (options.rollback && isOnWayBack(state))
      return { ...(await finishGoingBack(context, state)), interrupted: reportOpenRun(state) };
    assertSecretsSet(config, "checks");
    const reader = context.reader(state, { isBrief: options.rollback });
    const found = await examineProduction(reader, host);
    const { trouble } = found;
    if (trouble && tries < TRIES && (await context.hasRunAdvanced(state))) continue;

    context.hasDrifted = found.misplaced !== null;
    const fields = {
      checks: found.verdict.results,
      drifted: context.hasDrifted,
      interrupted: pauseOf(state.run) ? null : reportOpenRun(state),
    };
    const remedies = { goBack: () => act(context, reader, found), tendWorkers: () => tendWorkers(context, state) };
    return { ...(await followUp(context, reader, found, options.rollback ? remedies : null)), ...fields };
  }
}
