import type { DryRunOptions } from "../contracts/environment.js";
import { CutoverError } from "../contracts/errors.js";
import type { RollbackResult } from "../contracts/results.js";
import { drive, type Conclusion } from "../rollout/loop.js";
import { certain, greenOf, hasPassedNoReturn, isNamed, label, withRole } from "../rollout/model/queries.js";
import type { Run, State } from "../rollout/model/state.js";
import type { Session } from "../rollout/session.js";
import { probeStandby } from "../rollout/steps/check.js";
import { assertVersion } from "../system/versions.js";
import type { Invocation } from "./command.js";
import { chooseTarget, irreversible, nothingToRollBackTo, type Target } from "./rollback-target.js";
import { assertServing, carryOn, describeRun, startRun, stopRun } from "./runs.js";
import { Stopper } from "./stopping.js";

type Answer = Conclusion & Partial<Pick<RollbackResult, "rollback">>;

function isSameRollback(run: Run, version: string | undefined): boolean {
  return run.command === "rollback" && (version === undefined || isNamed(run.target, version)) && run.stop === null;
}

function assertReversible(state: State, run: Run, version: string | undefined): void {
  if (version !== undefined || !hasPassedNoReturn(state, run)) return;
  throw irreversible(certain(greenOf(state), "green release"), withRole(state, "live"));
}

export function startRollback(session: Session, { past, standby }: Target, automatic = false): Promise<Conclusion> {
  return startRun(session, {
    command: "rollback",
    version: past.version,
    green: standby?.id ?? null,
    target: past,
    options: { automatic },
  });
}

/** Whether stopping a run has already done what the rollback was asked for. */
function isRestoredByStop(state: State, hadMoved: boolean, version: string | undefined): boolean {
  const live = withRole(state, "live");
  if (!live || version !== undefined) return version !== undefined && isNamed(live, version);
  if (hadMoved) return true;
  // The run had not touched traffic, so the rollback is about the live release, if there is one before it.
  try {
    return chooseTarget(state, version) === null;
  } catch (error) {
    return error instanceof CutoverError && error.code === "nothing-to-roll-back";
  }
}

async function dryRun(call: Invocation, state: State, version: string | undefined): Promise<Answer> {
  const { run } = state;
  const live = withRole(state, "live");
  if (run?.outcome === null && run.command !== "destroy" && !isSameRollback(run, version)) {
    assertReversible(state, run, version);
    if (isRestoredByStop(state, run.sent, version))
      return { outcome: "ok", rollback: { version: live?.version ?? null, method: "abort" } };
  }
  const target = chooseTarget(state, version);
  if (!target) return { outcome: "ok", rollback: { version: live?.version ?? null, method: "none" } };
  const verdict = target.standby && (await probeStandby(call.reader(state), target.standby, false));
  if (verdict && verdict.kind !== "passed") {
    call.world.emit({ type: "warning", message: `The standby ${label(target.past)} cannot serve: ${verdict.reason}.` });
  }
  return {
    outcome: "ok",
    rollback: { version: target.past.version, method: verdict?.kind === "passed" ? "standby" : "rebuild" },
  };
}

/** Ends a rollback that needs no run of its own, and does the clean-up that a stopped run has left. */
async function endHere(session: Session, outcome: "restored" | "unchanged"): Promise<Conclusion> {
  await assertServing(session);
  if (outcome === "restored" && session.state.liveBy !== "rollback") await session.record({ type: "restored" });
  const tidied = await drive(session, "tidy");
  return tidied.error ? tidied : { outcome };
}

export async function rollback(call: Invocation, version: string | undefined, options: DryRunOptions): Promise<Answer> {
  if (version !== undefined) assertVersion(version);
  const before = await call.readExisting();
  if (!before) throw nothingToRollBackTo();
  if (options.dryRun) return dryRun(call, before, version);

  const request = { command: "rollback", forced: version !== undefined } as const;
  /** What was live when the run was met. If it still is, the run was undone. */
  let blue: string | undefined;
  const mayStop = (state: State, run: Run): boolean => {
    if (isSameRollback(run, version)) return false;
    assertReversible(state, run, version);
    // A version that cannot be gone back to is refused before a healthy run is stopped for it.
    if (version !== undefined) chooseTarget(state, version);
    const live = withRole(state, "live")?.id;
    if ((run.outcome === null || run.failure) && live !== run.green) blue ??= live;
    return true;
  };
  const stopper = new Stopper(call, request, (run) => call.state !== null && mayStop(call.state, run));

  const underLease = async (session: Session): Promise<Conclusion> => {
    const { run } = session.state;
    if (run && !mayStop(session.state, run)) return carryOn(session);
    if (run) await stopRun(session, request, "settle");
    const { state } = session;
    const wasUndone = blue !== undefined && blue === withRole(state, "live")?.id;
    if (wasUndone && isRestoredByStop(state, state.lastRun?.moved ?? false, version))
      return endHere(session, "restored");
    const target = chooseTarget(state, version);
    return target ? startRollback(session, target) : endHere(session, "unchanged");
  };
  return call.locked(describeRun({ command: "rollback", version: version ?? null }), underLease, stopper.whileHeld);
}
