// Compares a release that an earlier command began or staged with what is asked for now.
import { CutoverError, invalid } from "../../contracts/errors.js";
import { hasListedStacks } from "../model/layout.js";
import { greenOf, label, pauseOf } from "../model/queries.js";
import type { DeployFlags, Release, Run } from "../model/state.js";
import type { Reader } from "../world.js";
import { hasSameInputs, originIn } from "./inputs.js";

export async function isSameDeploy(reader: Reader, run: Run, version: string, flags: DeployFlags): Promise<boolean> {
  const hasSameFlags = (["promote", "keepFailed", "irreversible", "allowDelete", "restarts"] as const).every(
    (flag) => run.options[flag] === flags[flag],
  );
  // Repeating the deploy that staged a release must not undo a promote of that release which is paused at a share.
  const isItsPromote = run.command === "promote" && pauseOf(run) !== undefined;
  const isSameRun = isItsPromote || (run.command === "deploy" && hasSameFlags);
  if (!isSameRun || run.version !== version || (flags.replace && !run.options.replace)) return false;
  const green = greenOf(reader.state);
  if (!green) return run.green === null;
  return hasSameInputs(reader, green, originIn(reader.state, run)).catch((error: unknown) => {
    if (error instanceof CutoverError && error.outcome === "invalid") return false;
    throw error;
  });
}

export async function assertSameInputs(reader: Reader, staged: Release): Promise<void> {
  const imageOf = reader.state.past.find(({ id }) => id === (staged.restarts ?? reader.state.run?.options.restarts));
  if (
    hasListedStacks(reader.world.config, staged) &&
    (await hasSameInputs(reader, staged, { imageOf: imageOf ?? null }))
  )
    return;
  const message = `The machine inputs or the release stacks have changed since ${label(staged)} was staged, so it is not what the config describes.`;
  throw invalid(
    "inputs-changed",
    message,
    `Put them back, or stage it again with \`cutover ${imageOf ? "restart" : `deploy ${staged.version ?? ""}`} --no-promote\`.`,
  );
}
