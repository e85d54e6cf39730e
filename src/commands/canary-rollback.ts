// `canary --rollback`. Nobody is watching, so it acts only where it has seen that going back will help.
import { CutoverError, toCutoverError } from "../contracts/errors.js";
import type { Conclusion } from "../rollout/loop.js";
import { label, withRole } from "../rollout/model/queries.js";
import type { Release, State } from "../rollout/model/state.js";
import { firstPass, probeAddress } from "../rollout/probe.js";
import { provenExam } from "../rollout/proof.js";
import type { Reader } from "../rollout/session.js";
import { probeStandby } from "../rollout/steps/check.js";
import { assertNotFrozen, type Invocation } from "./command.js";
import { startRollback } from "./rollback.js";
import { chooseTarget, type Target } from "./rollback-target.js";
import { carryOn } from "./runs.js";

function refusal(reason: string): CutoverError {
  return new CutoverError("no-automatic-rollback", reason);
}

function chooseStandby(state: State, failing: Release): Target & { standby: Release } {
  assertNotFrozen(state);
  if (state.run) throw refusal("A run is unfinished.");
  if (withRole(state, "live")?.id !== failing.id) throw refusal("Another release has become live meanwhile.");
  const target = state.canaryActed ? null : chooseTarget(state, undefined);
  if (!target) throw refusal("A rollback has already been tried since the last deploy.");
  if (!target.standby) throw refusal("There is no standby: set keepBlue to have one.");
  return { past: target.past, standby: target.standby };
}

async function assertWorthwhile(reader: Reader, failing: Release, standby: Release): Promise<void> {
  // If the standby fails too, the fault may well be in this runner's own network.
  const verdict = await probeStandby(reader, standby, true);
  if (verdict.kind !== "passed")
    throw refusal(`The standby ${label(standby)} does not pass from here either: ${verdict.reason}.`);
  // A check that was added for the next release, or a fault in DNS, is nothing that going back would mend.
  const own = await firstPass(reader, () =>
    probeAddress(reader, failing.version, provenExam(reader.world.config, failing.proof)),
  );
  if (own.kind === "passed") throw refusal("At the address's IP, it passes the checks that it was proven with.");
}

export async function rollBackAutomatically(
  call: Invocation,
  seen: State,
  failing: Release,
  trouble: CutoverError,
): Promise<Conclusion> {
  const report = (outcome: Conclusion["outcome"], addition: string, hint = trouble.hint): Conclusion => ({
    outcome,
    error: { code: trouble.code, message: `${trouble.message} ${addition}`, hint },
  });
  const isOwnRun = (state: State): boolean =>
    state.run?.options.automatic === true && state.run.id === seen.run?.id && !state.freeze;
  try {
    if (!isOwnRun(seen)) await assertWorthwhile(call.reader(seen), failing, chooseStandby(seen, failing).standby);
    const conclusion = await call.locked("canary --rollback", (session) =>
      isOwnRun(session.state) ? carryOn(session) : startRollback(session, chooseStandby(session.state, failing), true),
    );
    const live = call.state && withRole(call.state, "live");
    if (conclusion.outcome !== "restored" || !live)
      return report("attention", `The rollback failed. ${conclusion.error?.message ?? ""}`);
    return report(
      "rolled-back",
      `The address is back on ${label(live)}.`,
      "Deploy a fix with `cutover deploy <version>`.",
    );
  } catch (error) {
    call.signal.throwIfAborted();
    const { code, message } = toCutoverError(error);
    return code === "locked" ? { outcome: "busy" } : report("attention", `It was not rolled back. ${message}`);
  }
}
