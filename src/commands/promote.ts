import type { PromoteOptions } from "../contracts/environment.js";
import { CutoverError, invalid } from "../contracts/errors.js";
import { hasListedStacks } from "../rollout/layout.js";
import type { Conclusion } from "../rollout/decision/step.js";
import { drive } from "../rollout/loop.js";
import { greenOf, label, pauseOf, withRole } from "../rollout/model/queries.js";
import type { Release, Run } from "../rollout/model/state.js";
import type { Session } from "../rollout/session.js";
import { fullVersion } from "../rollout/short-versions.js";
import { assertNoData } from "../rollout/steps/data.js";
import { assertHonoured } from "../rollout/steps/preflight.js";
import { assertSecretsSet } from "../system/unset-secrets.js";
import { assertVersion } from "../system/versions.js";
import { assertNotFrozen, type CommandContext } from "./command.js";
import { assertServing, carryOn, describeRun, hasSameInputs, startRun, waysToEnd } from "./runs.js";

function nothingToPromote(version: string | undefined, staged?: Release): CutoverError {
  const message = staged ? `What is staged is ${label(staged)}, not ${version ?? ""}.` : "No release is staged.";
  return new CutoverError("nothing-to-promote", message, {
    hint: `Stage one with \`cutover deploy ${version ?? "<version>"} --no-promote\`.`,
  });
}

async function assertSameInputs(session: Session, staged: Release): Promise<void> {
  if (hasListedStacks(session.world.config, staged) && (await hasSameInputs(session, staged))) return;
  const message = `The machine inputs or the release stacks have changed since ${label(staged)} was staged, so it is not what the config describes.`;
  throw invalid(
    "inputs-changed",
    message,
    `Put them back, or stage it again with \`cutover deploy ${staged.version ?? ""} --no-promote\`.`,
  );
}

/** Null if the interrupted run was another command, and is now out of the way. */
async function dealWith(
  session: Session,
  run: Run,
  version: string | undefined,
  full: boolean,
): Promise<Conclusion | null> {
  const green = greenOf(session.state);
  const isPromotes = run.command === "promote" || pauseOf(run) !== undefined || run.ramp?.wasPromoted === true;
  if (isPromotes && (version ?? run.version) === run.version) {
    if (green && run.reach === "none" && !run.failure) await assertSameInputs(session, green);
    return carryOn(session, { full });
  }
  if (pauseOf(run)) throw nothingToPromote(version, green);
  if (run.outcome === null && !run.failure) {
    throw new CutoverError("run-interrupted", `\`${describeRun(run)}\` was interrupted, and is unfinished.`, {
      hint: waysToEnd(session.state, run),
    });
  }
  await drive(session, "settle");
  return null;
}

export async function promote(
  context: CommandContext,
  given: string | undefined,
  { full = false }: PromoteOptions,
): Promise<Conclusion> {
  assertHonoured(context.world);
  if (given !== undefined) assertVersion(given);
  assertSecretsSet(context.world.config, "checks", "hooks");
  if (!(await context.readExisting())) throw nothingToPromote(given);

  return context.locked(describeRun({ command: "promote", version: given ?? null }), async (session) => {
    const version = given === undefined ? undefined : fullVersion(session.state, given);
    assertNotFrozen(session.state);
    const resumed = session.state.run && (await dealWith(session, session.state.run, version, full));
    if (resumed) return resumed;
    const [staged, live] = [withRole(session.state, "staged"), withRole(session.state, "live")];
    if (staged && (version ?? staged.version) === staged.version) {
      await assertSameInputs(session, staged);
      await assertNoData(session, live);
      return startRun(session, {
        command: "promote",
        version: staged.version,
        green: staged.id,
        options: full ? { full } : {},
      });
    }
    const isRepeat = version === undefined ? session.state.liveBy === "promote" : live?.version === version;
    if (!isRepeat) throw nothingToPromote(version, staged);
    await assertServing(session);
    const tended = await drive(session, "workers");
    return tended.error ? tended : { outcome: "unchanged" };
  });
}
