// `cutover restart`: deploys the live release's own image again, with today's config and variables, and no migration.
import type { RestartOptions } from "../contracts/environment.js";
import { invalid } from "../contracts/errors.js";
import { checkBeforeDeploy, type Conclusion } from "../rollout/index.js";
import { label, pauseOf, withRole } from "../rollout/model/queries.js";
import { describeRun, waysToEnd } from "../rollout/model/reports.js";
import type { Release, State } from "../rollout/model/state.js";
import { assertSecretsSet } from "../system/unset-secrets.js";
import { assertNotFrozen, type CommandContext } from "./command.js";
import { flagsOf, resumeOrClear } from "./deploy.js";

function releaseToRestart(state: State | null): Release & { version: string } {
  const live = state && withRole(state, "live");
  const hint = "Run `cutover deploy <version>`.";
  if (!live) throw invalid("nothing-live", "No release is live, so there is nothing to restart.", hint);
  if (live.adopted || live.version === null)
    throw invalid("nothing-live", `cutover did not build ${label(live)}, so it cannot build it again.`, hint);
  return { ...live, version: live.version };
}

/** A restart must not undo a deploy or a rollback, and cannot tell which release it is meant for while one is open. */
function assertNoOtherRun(state: State): void {
  const { run } = state;
  if (!run || run.options.restarts || (run.phase === "clean-up" && run.command !== "destroy")) return;
  const message = `\`${describeRun(run)}\` ${pauseOf(run) ? "is paused" : "was interrupted"}, so it is not settled which release to restart.`;
  throw invalid("run-interrupted", message, waysToEnd(state, run));
}

/** Only one release can be staged, and a restart brings nothing newer that would supersede a deploy's. */
function assertNothingStaged(state: State): void {
  const staged = withRole(state, "staged");
  if (!staged || staged.restarts) return;
  const message = `The restart would be staged in place of ${label(staged)}.`;
  throw invalid("invalid-usage", message, "Run `cutover promote` or `cutover abort` first.");
}

export async function restart(context: CommandContext, options: RestartOptions): Promise<Conclusion> {
  const { world } = context;
  const { promote, full, keepFailed } = options;
  const flags = flagsOf(world, { promote, full, keepFailed, replace: true });
  assertSecretsSet(world.config, "checks", "hooks", "build");
  world.keyring.warm();
  const before = await context.readExisting();
  if (before && !withRole(before, "spare")) world.engine.warm();
  context.connectAhead("live", "spare");
  await checkBeforeDeploy(context, before, releaseToRestart(before).version);

  return context.locked("restart", async (owner) => {
    assertNotFrozen(owner.state);
    assertNoOtherRun(owner.state);
    if (!flags.promote) assertNothingStaged(owner.state);
    await world.keyring.passphrase();
    const live = releaseToRestart(owner.state);
    const restarts = owner.state.run?.options.restarts ?? live.id;
    const resumed = await resumeOrClear(owner, live.version, { ...flags, restarts });
    if (resumed) return resumed;
    // The green of the restart that was in the way may have become live.
    const { id, version } = releaseToRestart(owner.state);
    return owner.startRun({ command: "deploy", version, options: { ...flags, restarts: id } });
  });
}
