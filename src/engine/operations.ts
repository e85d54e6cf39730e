// The engine's main operations: up, preview, destroy and the preflight.
import type { DestroyOptions, ProgramCall, ResourceChange, StackOutputs, UpOptions } from "../contracts/engine.js";
import { CutoverError, messageOf } from "../contracts/errors.js";
import { mask } from "../system/secrets.js";
import { expectSuccess, parsePreview, splitUrn, succeeded, unreadable, type PreviewDigest } from "./cli-output.js";
import { assertCanWrite } from "./cli-versions.js";
import { emptyProject, giveConfig, openProgram, outputsOfProject, type Program } from "./programs.js";
import type { Reply } from "./protocol.js";
import { assertSdkIsUsable } from "./sdk-version.js";
import { openStack, readState, type StackState } from "./stack-state.js";
import { Stack } from "./stack.js";
import type { StateFiles } from "./state-files.js";
import { ownWorkspace, throwawayWorkspace, type Turn } from "./workspace.js";

const KEPT_UPDATES = 5;
const UNASKED = ["--yes", "--skip-preview"];
const REFRESH = ["refresh", ...UNASKED, "--clear-pending-creates"];

/** Creates the stack, while the worker loads its program. False if it exists already. */
async function createFor(stack: Stack, call: ProgramCall, secretsProvider?: string): Promise<boolean> {
  const created = stack.create(secretsProvider);
  if (!call.project) stack.workspace.turn.preload(call.program);
  return created;
}

async function previewOf(stack: Stack, call: ProgramCall, refresh: boolean): Promise<PreviewDigest> {
  const reply = stack.expect("preview", await stack.runProgram(call, { preview: true, refresh }));
  const digest = parsePreview(reply.stdout);
  if (digest) return digest;
  throw unreadable(`previewed the stack ${stack.name}`);
}

/** Previews an update of a stack that has resources, and throws if it must not go ahead. */
async function guard(stack: Stack, { call, project }: Program, options: UpOptions, refresh: boolean): Promise<void> {
  // The worker itself stops an inline program that registers nothing. For a project, only a preview can tell. A switch,
  // which is the one update that refreshes, has no time for that preview.
  const mustHaveResources = project && !project.mayBeEmpty && !options.refresh;
  if (!mustHaveResources && !options.refuseDeletes) return;
  const { changes, isEmpty } = await previewOf(stack, call, refresh);
  if (mustHaveResources && isEmpty) throw emptyProject(project, "Nothing was deleted.");
  if (!options.refuseDeletes) return;
  const lost = changes.filter(({ operation }) => operation === "delete" || operation === "replace");
  if (lost.length === 0) return;
  const list = lost.map(({ operation, type, name }) => `${operation} ${name} (${type})`).join(", ");
  throw new CutoverError("would-delete", mask(`Updating the stack ${stack.name} would ${list}. Nothing was changed.`), {
    hint: "If that is meant, run the command again with --allow-delete.",
  });
}

/** Refreshes a stack whose update was killed. Its state may still hold the old values, so going back would change nothing. */
async function settlePending(stack: Stack, { pending_operations: pending }: StackState): Promise<void> {
  if (pending.length === 0 || !stack.workspace.mayRepair) return;
  const list = pending.map(({ type, resource }) => `${type} ${splitUrn(resource.urn).name}`).join(", ");
  stack.workspace.turn.settings.onOutput(mask(`Refreshing ${stack.name}, which was interrupted while ${list}.`));
  stack.expect("refresh", await stack.attempt(REFRESH, { echo: true }));
}

/** After a failure, drops the resources that no longer exist from the state. Returns true if it dropped any. */
async function forgetMissing(stack: Stack, failed: Reply): Promise<boolean> {
  if (!stack.workspace.mayRepair || failed.failure || failed.fault === "locked") return false;
  const count = async (): Promise<number> => (await readState(stack))?.resources.length ?? 0;
  const before = await count();
  return succeeded(await stack.attempt(REFRESH, { echo: true })) && (await count()) < before;
}

export async function up(turn: Turn, name: string, call: ProgramCall, options: UpOptions): Promise<StackOutputs> {
  const program = await openProgram(turn, call);
  const stack = new Stack(await ownWorkspace(turn, program.file), name);
  const { secretsProvider } = turn.settings;
  const isNew = options.fresh === true && (await createFor(stack, call, secretsProvider));
  const state = isNew ? null : await openStack(stack);
  if (!isNew && !state) await createFor(stack, call, secretsProvider);
  await giveConfig(stack, program);
  const refresh = state !== null && options.refresh === true;
  if (state) await settlePending(stack, state);
  if (state && state.resources.length > 0) await guard(stack, program, options, refresh);

  let reply = await stack.runProgram(call, { preview: false, refresh, parallel: options.parallel });
  if (state && reply.fault === "resource-missing" && (await forgetMissing(stack, reply))) {
    await guard(stack, program, options, false);
    reply = await stack.runProgram(call, { preview: false, refresh: false });
  }
  if (state) await trimHistory(stack);
  const { outputs } = stack.expect("update", reply);
  if (program.project) return outputsOfProject(stack, program.project, call);
  if (outputs) return outputs;
  throw new CutoverError(
    "engine-failed",
    `Pulumi updated the stack ${stack.name} without running its program to the end.`,
  );
}

export async function preview(turn: Turn, name: string | null, call: ProgramCall): Promise<ResourceChange[]> {
  const program = await openProgram(turn, call);
  let stack = name === null ? null : new Stack(await ownWorkspace(turn, program.file), name);
  if (!stack || !(await openStack(stack))) {
    stack = new Stack(throwawayWorkspace(turn, program.file), name ?? "preview");
    await createFor(stack, call);
  }
  await giveConfig(stack, program);
  return (await previewOf(stack, call, false)).changes;
}

export async function destroy(stack: Stack, { unprotect, parallel }: DestroyOptions): Promise<void> {
  const state = await openStack(stack);
  if (state) {
    const isProtected = state.resources.some((resource) => resource.protect);
    if (isProtected && unprotect)
      stack.expect("unprotect", await stack.attempt(["state", "unprotect", "--all", "--yes"]));
    const atOnce = parallel ? ["--parallel", String(parallel)] : [];
    const attempt = (): Promise<Reply> => stack.attempt(["destroy", ...UNASKED, "--remove", ...atOnce], { echo: true });
    const reply = await attempt();
    const mayBeGone = !succeeded(reply) && (unprotect || !isProtected);
    stack.expect("destroy", mayBeGone && (await forgetMissing(stack, reply)) ? await attempt() : reply);
  }
  await removeRemains(stack);
}

/** A backend inside the store, and a passphrase, have been checked by now. Only other backends and providers are tried here. */
export async function preflight(turn: Turn, { onlyVersions = false } = {}): Promise<void> {
  await assertSdkIsUsable(onlyVersions ? null : turn);
  const { launch, files, backend } = await ownWorkspace(turn);
  assertCanWrite(turn.cli, backend?.url ?? "");
  if (onlyVersions) return;
  if (files === null) {
    const reply = await turn.ask({ kind: "cli", launch, args: ["whoami", "--non-interactive"], echo: [] });
    expectSuccess("reach its backend", reply);
  }
  const { secretsProvider } = turn.settings;
  if (secretsProvider?.includes("://")) {
    const throwaway = new Stack(throwawayWorkspace(turn), "preflight");
    const reply = await throwaway.call(["stack", "init", "--no-select", "--secrets-provider", secretsProvider]);
    expectSuccess("use the secrets provider", reply);
  }
}

/** Pulumi never prunes a self-managed backend. We do, where the backend is inside our own store. */
async function pruneBackend(
  { workspace, name }: Stack,
  task: (files: StateFiles, path: string) => Promise<unknown>,
): Promise<void> {
  const { turn, files, project } = workspace;
  if (!files || !turn.settings.backend.files) return;
  try {
    await task(files, `${project}/${name}`);
  } catch (error) {
    // Old files that stay must not fail the update or the destroy.
    turn.settings.onOutput(mask(`Could not remove Pulumi's old files for ${name}: ${messageOf(error)}`));
  }
}

/** The files of one update share a timestamp, in nanoseconds. */
async function keepNewest(files: StateFiles, folder: string): Promise<void> {
  const stampOf = (path: string): string => /(\d{19})\.[^/]*$/.exec(path)?.[1] ?? "";
  const paths = (await files.list(folder)).filter((path) => stampOf(path) !== "");
  const kept = [...new Set(paths.map(stampOf))].sort().slice(-KEPT_UPDATES);
  await Promise.all(paths.filter((path) => !kept.includes(stampOf(path))).map((path) => files.remove(path)));
}

function trimHistory(stack: Stack): Promise<void> {
  return pruneBackend(stack, (files, path) =>
    Promise.all([keepNewest(files, `history/${path}`), keepNewest(files, `backups/${path}`)]),
  );
}

/** Removes the backups, history and locks that `destroy --remove` leaves behind. */
function removeRemains(stack: Stack): Promise<void> {
  return pruneBackend(stack, async (files, path) => {
    const copies = (await files.list(`stacks/${stack.workspace.project}`)).filter((file) =>
      file.startsWith(`stacks/${path}.json.`),
    );
    const folders = [`history/${path}`, `backups/${path}`, `locks/organization/${path}`];
    await Promise.all([
      ...copies.map((file) => files.remove(file)),
      ...folders.map((folder) => files.removeFolder(folder)),
    ]);
  });
}
