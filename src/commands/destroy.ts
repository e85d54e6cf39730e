// `cutover destroy`: asks for confirmation, and starts the run that removes everything the environment owns.
// The volume stays, unless this very command says that the data may go.
import type { DestroyOptions } from "../contracts/environment.js";
import { invalid } from "../contracts/errors.js";
import type { DestroyResult } from "../contracts/results.js";
import { assertDataIsOnVolume, assertDestroyable, deleteData, type Conclusion, type Owner } from "../rollout/index.js";
import { label } from "../rollout/model/queries.js";
import { isUnusedSpare } from "../rollout/model/spare.js";
import type { Release, State } from "../rollout/model/state.js";
import { assertNotFrozen, conclusionOf, type CommandContext } from "./command.js";
import { carryOn, stopRun } from "./runs.js";

function phraseFor(release: Release): string {
  return isUnusedSpare(release) ? label(release) : `the ${release.role} release ${label(release)}`;
}

function ownedBy({ releases, shared, strays, address }: State): string[] {
  return [
    ...releases.filter(({ adopted }) => !adopted).map(phraseFor),
    ...strays.filter(({ kind }) => kind === "machine").map(({ id }) => `the stray machine ${id}`),
    ...shared.toReversed().map(({ name }) => `the shared stack ${name}`),
    ...(address?.stack ? [`the address stack, with ${address.address.host} unless that existed before`] : []),
  ];
}

async function tearDown(owner: Owner, deletesData: boolean): Promise<Conclusion> {
  if (owner.state.run?.command === "destroy") return carryOn(owner);
  if (!deletesData) assertDataIsOnVolume(owner.world, owner.state);
  await assertDestroyable(owner);
  if (owner.state.run) await stopRun(owner, { command: "destroy", forced: false }, "settle");
  return owner.startRun({ command: "destroy", version: null });
}

export async function destroy(
  context: CommandContext,
  { yes, confirm, deleteData: deletesData = false }: DestroyOptions,
): Promise<Conclusion & Pick<DestroyResult, "owned">> {
  const { world } = context;
  const before = await context.readExisting();
  const hasData = Boolean(before?.volume ?? world.config.service?.volume);
  const data = `the volume${before?.volume?.id ? ` ${before.volume.id}` : ""} and its snapshots, with all the app's data`;
  const owned = [...(before ? ownedBy(before) : []), ...(deletesData && hasData ? [data] : [])];
  if (!yes && !(await confirm?.(owned))) {
    const message = confirm
      ? "Nothing was destroyed."
      : "Nothing was destroyed, because there is no terminal to ask on.";
    return {
      ...conclusionOf(
        invalid(
          "not-confirmed",
          message,
          `To destroy the environment, run \`cutover destroy${deletesData ? " --delete-data" : ""} --yes\`.`,
        ),
      ),
      owned,
    };
  }
  if (!before && owned.length === 0) return { outcome: "destroyed", owned };

  const conclusion = await context.locked("destroy", async (owner) => {
    assertNotFrozen(owner.state);
    await world.keyring.passphrase();
    const ended = await tearDown(owner, deletesData);
    if (deletesData && ended.outcome === "destroyed") await deleteData(owner);
    const kept = owner.state.volume;
    if (kept) {
      const use = kept.paths.length > 0 ? "The next deploy uses them." : "No release has served from them.";
      const message = `The volume ${kept.id ?? kept.name} and its snapshots are kept, and the cloud goes on charging for them. ${use} \`cutover destroy --delete-data\` deletes them.`;
      world.emit({ type: "warning", message });
    }
    return ended;
  });
  return { ...conclusion, owned };
}
