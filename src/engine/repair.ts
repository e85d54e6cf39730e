// Clears what a killed Pulumi leaves in the way of the next one. Only the lease's owner may: to it, every lock is stale.
import { isLocked, succeeded } from "./failures.js";
import type { Reply } from "./protocol.js";
import type { Stack } from "./stack.js";

/** What the CLI says of a lock or a sidecar file that was cut off half-written. */
const UNREADABLE_FILE = /unexpected end of JSON input|invalid character|\bEOF\b/;
/** From this line on, errors are about resources. */
const OPERATION_BEGAN = /^(Updating|Destroying|Refreshing) \(/m;

function isJson(text: string): boolean {
  try {
    JSON.parse(text);
    return true;
  } catch {
    return false;
  }
}

/** On file://, each file may have a sidecar with its attributes, and a broken one makes the file unreadable. */
async function removeBrokenSidecars({ workspace: { backend, files, project }, name }: Stack): Promise<boolean> {
  if (!files || !backend?.folder) return false;
  const state = `stacks/${project}/${name}.json`;
  let removed = false;
  for (const path of ["meta.yaml", state, `${state}.bak`].map((file) => `${file}.attrs`)) {
    const text = await files.read(path);
    if (text === null || isJson(text)) continue;
    await files.remove(path);
    removed = true;
  }
  return removed;
}

async function removeLocks(stack: Stack): Promise<boolean> {
  const { files, project } = stack.workspace;
  // `cancel` needs the stack to exist, which it does not after a kill during its creation.
  const folder = `locks/organization/${project}/${stack.name}`;
  if (files && (await files.list(folder)).length > 0) {
    await files.removeFolder(folder);
    return true;
  }
  const isOwnBackend = stack.workspace.session.settings.backend.files !== null;
  return !isOwnBackend && succeeded(await stack.call(["cancel", "--yes"]));
}

/** True if there was anything to repair. */
export async function repairStack(stack: Stack): Promise<boolean> {
  const sidecars = await removeBrokenSidecars(stack);
  return (await removeLocks(stack)) || sidecars;
}

/** True if the failure came from damage that is now repaired. Waiting for a failure keeps healthy runs free of cost. */
export async function repairAfter(stack: Stack, reply: Reply): Promise<boolean> {
  const isUnreadable =
    UNREADABLE_FILE.test(reply.stderr) && (!OPERATION_BEGAN.test(reply.stdout) || /load checkpoint/.test(reply.stderr));
  const repaired = (isLocked(reply) || isUnreadable) && (await repairStack(stack));
  if (repaired) stack.workspace.session.settings.onOutput(`Cleared what an interrupted run left in ${stack.name}.`);
  return repaired;
}
