// `cutover canary --rollback`. Nobody is watching, so it acts only when it has seen that going back will help.
import { CutoverError, toCutoverError } from "../contracts/errors.js";
import { assertWorthwhile, chooseStandby, type Conclusion, type Owner, type Reader } from "../rollout/index.js";
import { label, unprovenGreen, withRole } from "../rollout/model/queries.js";
import { hasMisplacedWorkers } from "../rollout/model/service.js";
import type { Release, State } from "../rollout/model/state.js";
import { assertNotFrozen, type CommandContext } from "./command.js";
import { startRollback } from "./rollback.js";
import { carryOn } from "./runs.js";

/**
 * Goes back, and reports the trouble together with what was done about it. `prepare` runs without the lease and may
 * refuse. It returns the function that goes back, which runs under the lease.
 */
async function attempt(
  context: CommandContext,
  trouble: CutoverError,
  prepare: () => Promise<(owner: Owner) => Promise<Conclusion>>,
): Promise<Conclusion> {
  const report = (outcome: Conclusion["outcome"], addition: string, hint = trouble.hint): Conclusion => ({
    outcome,
    error: { code: trouble.code, message: `${trouble.message} ${addition}`, hint },
  });
  try {
    const goBack = await prepare();
    let wanted = "rolled-back";
    const conclusion = await context.locked(
      "canary --rollback",
      (owner) => {
        if ((owner.state.run?.command ?? "rollback") === "rollback") wanted = "restored";
        return goBack(owner);
      },
      { urgent: true },
    );
    const live = context.state && withRole(context.state, "live");
    const isBack = conclusion.outcome === wanted || (wanted === "rolled-back" && conclusion.outcome !== "attention");
    if (!isBack || !live) return report("attention", `The rollback failed. ${conclusion.error?.message ?? ""}`);
    return report(
      "rolled-back",
      `The address is back on ${label(live)}.`,
      "Deploy a fix with `cutover deploy <version>`.",
    );
  } catch (error) {
    context.signal.throwIfAborted();
    const { code, message, hint } = toCutoverError(error);
    if (code === "locked") return report("attention", `It was not rolled back. ${message}`);
    return report(
      "attention",
      `It was not rolled back. ${message}`,
      context.state?.run || code === "irreversible" ? (hint ?? trouble.hint) : trouble.hint,
    );
  }
}

function assertSameRun({ run }: State, seen: State): void {
  if (!run || run.id !== seen.run?.id)
    throw new CutoverError("no-automatic-rollback", "Another command has dealt with the run meanwhile.");
}

export function finishGoingBack(context: CommandContext, seen: State): Promise<Conclusion> {
  const trouble = new CutoverError("checks-failed", "An earlier command was going back, and did not finish.", {
    hint: "Run `cutover resume`.",
  });
  return attempt(context, trouble, () =>
    Promise.resolve((owner) => {
      assertSameRun(owner.state, seen);
      return carryOn(owner);
    }),
  );
}

export function undoLateMove(context: CommandContext, trouble: CutoverError): Promise<Conclusion> {
  return attempt(context, trouble, () =>
    Promise.resolve(async (owner) => {
      const tidied = await owner.drive("tidy");
      return tidied.error ? tidied : { outcome: "restored" };
    }),
  );
}

/**
 * Moves the workers to where they belong, since a machine that did not answer when the traffic moved may do so now.
 * Whatever is still wrong afterwards is listed as a leftover.
 */
export async function tendWorkers(context: CommandContext, seen: State): Promise<void> {
  if (seen.run?.command === "destroy" || !hasMisplacedWorkers(seen)) return;
  await context
    .locked("canary --rollback", (owner) => owner.drive("workers"))
    .catch(() => context.signal.throwIfAborted());
}

export function rollBackAutomatically(
  context: CommandContext,
  reader: Reader,
  failing: Release,
  trouble: CutoverError,
): Promise<Conclusion> {
  const seen = reader.state;
  const blue = unprovenGreen(seen)?.id === failing.id ? withRole(seen, "live") : undefined;
  return attempt(context, trouble, async () => {
    if (!blue) {
      assertNotFrozen(seen);
      await assertWorthwhile(reader, failing, chooseStandby(seen, failing).standby, trouble);
      return (owner) => {
        assertNotFrozen(owner.state);
        return startRollback(owner, chooseStandby(owner.state, failing), { automatic: true });
      };
    }
    // The green of an abandoned run was never proven, so its run is failed and unwound, as its own process would have
    // done.
    await assertWorthwhile(reader, failing, blue, trouble);
    return async (owner) => {
      assertSameRun(owner.state, seen);
      if (unprovenGreen(owner.state))
        await owner.failRun(
          new CutoverError("failed-under-traffic", `A canary saw ${label(failing)} fail through the address.`, {
            outcome: "rolled-back",
          }),
        );
      return carryOn(owner);
    };
  });
}
