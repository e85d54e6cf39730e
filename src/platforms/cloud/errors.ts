// What both clouds say in the same situations.
import { CutoverError } from "../../contracts/errors.js";
import type { TaggedMachine } from "../../contracts/platform.js";

/** Throws unless the tags that the cloud has just reported are the expected ones. */
export function requireSameTags(expected: TaggedMachine, found: TaggedMachine | null): void {
  if (found?.environmentId === expected.environmentId && found.release === expected.release) return;
  throw new CutoverError(
    "not-ours",
    `Machine ${expected.id} is not tagged as release ${expected.release} of this environment, so it was left alone.`,
    { hint: "If it is no longer needed, remove it in the cloud's console." },
  );
}

export function stillThere(machineId: string): CutoverError {
  return new CutoverError("machine-not-removed", `The cloud accepted deleting ${machineId}, but it is still there.`, {
    hint: "Run `cutover prune` to try again.",
    transient: true,
  });
}

export function addressNotFound(kind: string, host: string, region: string): CutoverError {
  return new CutoverError("address-not-found", `This account has no ${kind} ${host} in ${region}.`, {
    hint: "Check that the credentials are for the right account, and that nobody has released the address.",
  });
}

export function sharedAddressWarning(host: string, advice: string): string {
  return `cutover will move ${host}, which it does not own. If another Pulumi or Terraform project manages that address, it must ignore the assignment (${advice}), or its next update will move the address back.`;
}
