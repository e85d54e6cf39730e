// up, preview and destroy, each with no more calls to the CLI than it needs.
import type { ProgramCall, ResourceChange, StackOutputs, UpOptions } from "../contracts/engine.js";
import { CutoverError } from "../contracts/errors.js";
import { mask } from "../system/secrets.js";
import { isLocked, succeeded } from "./failures.js";
import { removeRemains, trimHistory } from "./litter.js";
import { parsePreview, splitUrn } from "./preview-digest.js";
import type { Reply } from "./protocol.js";
import type { Session } from "./session.js";
import { openStack, readState, type StackState } from "./stack-state.js";
import { Stack } from "./stack.js";
import { ownWorkspace, throwawayWorkspace } from "./workspace.js";

const UNASKED = ["--yes", "--skip-preview"];
const REFRESH = ["refresh", ...UNASKED, "--clear-pending-creates"];
const SOUNDS_GONE = /not ?found|\b404\b|does not exist|no such/i;

async function createFor(stack: Stack, call: ProgramCall, secretsProvider?: string): Promise<boolean> {
  const created = stack.create(secretsProvider);
  stack.workspace.session.preload(call.program);
  return created;
}

async function changesTo(stack: Stack, call: ProgramCall, refresh: boolean): Promise<ResourceChange[]> {
  const reply = stack.expect("preview", await stack.runProgram(call, { preview: true, refresh }));
  const digest = parsePreview(reply.stdout);
  if (digest) return digest.changes;
  throw new CutoverError(
    "engine-failed",
    `Pulumi previewed the stack ${stack.name} in a form that cutover cannot read.`,
  );
}

async function refuseDeletes(stack: Stack, call: ProgramCall, refresh: boolean): Promise<void> {
  const lost = (await changesTo(stack, call, refresh)).filter(
    ({ operation }) => operation === "delete" || operation === "replace",
  );
  if (lost.length === 0) return;
  const list = lost.map(({ operation, type, name }) => `${operation} ${name} (${type})`).join(", ");
  throw new CutoverError("would-delete", mask(`Updating the stack ${stack.name} would ${list}. Nothing was changed.`), {
    hint: "If that is meant, run the command again with --allow-delete.",
  });
}

/** After a kill the state may hold old values where the cloud has new ones, and going back would then change nothing. */
async function settlePending(stack: Stack, { pending_operations: pending }: StackState): Promise<void> {
  if (pending.length === 0 || !stack.workspace.mayRepair) return;
  const list = pending.map(({ type, resource }) => `${type} ${splitUrn(resource.urn).name}`).join(", ");
  stack.workspace.session.settings.onOutput(mask(`Refreshing ${stack.name}, which was interrupted while ${list}.`));
  await stack.run("refresh", REFRESH, { echo: true });
}

/** After a failure, drops from the state what no longer exists. True if anything was. */
async function forgetMissing(stack: Stack, failed: Reply): Promise<boolean> {
  if (!stack.workspace.mayRepair || failed.failure || isLocked(failed)) return false;
  const count = async (): Promise<number> => (await readState(stack))?.resources.length ?? 0;
  const before = await count();
  return succeeded(await stack.attempt(REFRESH, { echo: true })) && (await count()) < before;
}

export async function up(stack: Stack, call: ProgramCall, options: UpOptions): Promise<StackOutputs> {
  const { secretsProvider } = stack.workspace.session.settings;
  const isNew = options.fresh === true && (await createFor(stack, call, secretsProvider));
  const state = isNew ? null : await openStack(stack);
  if (!isNew && !state) await createFor(stack, call, secretsProvider);
  const refresh = state !== null && options.refresh === true;
  if (state) await settlePending(stack, state);
  if (state && state.resources.length > 0 && options.refuseDeletes) await refuseDeletes(stack, call, refresh);

  let reply = await stack.runProgram(call, { preview: false, refresh });
  if (state && !succeeded(reply) && SOUNDS_GONE.test(reply.stdout) && (await forgetMissing(stack, reply))) {
    if (options.refuseDeletes) await refuseDeletes(stack, call, false);
    reply = await stack.runProgram(call, { preview: false, refresh: false });
  }
  if (state) await trimHistory(stack);
  const { outputs } = stack.expect("update", reply);
  if (outputs) return outputs;
  throw new CutoverError(
    "engine-failed",
    `Pulumi updated the stack ${stack.name} without running its program to the end.`,
  );
}

export async function preview(session: Session, name: string | null, call: ProgramCall): Promise<ResourceChange[]> {
  if (name !== null) {
    const stack = new Stack(await ownWorkspace(session), name);
    if (await openStack(stack)) return changesTo(stack, call, false);
  }
  const empty = new Stack(throwawayWorkspace(session), name ?? "preview");
  await createFor(empty, call);
  return changesTo(empty, call, false);
}

export async function destroy(stack: Stack, unprotect: boolean): Promise<void> {
  const state = await openStack(stack);
  if (state) {
    const isProtected = state.resources.some((resource) => resource.protect);
    if (isProtected && unprotect) await stack.run("unprotect", ["state", "unprotect", "--all", "--yes"]);
    const attempt = (): Promise<Reply> => stack.attempt(["destroy", ...UNASKED, "--remove"], { echo: true });
    const reply = await attempt();
    const mayBeGone = !succeeded(reply) && (unprotect || !isProtected);
    stack.expect("destroy", mayBeGone && (await forgetMissing(stack, reply)) ? await attempt() : reply);
  }
  await removeRemains(stack);
}
