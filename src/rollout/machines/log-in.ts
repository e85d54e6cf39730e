// Reaches a release's machine for a person, with the release's secrets masked in whatever it prints.
import { CutoverError } from "../../contracts/errors.js";
import type { Machine } from "../../contracts/platform.js";
import type { Host } from "../../contracts/remote.js";
import type { Release } from "../model/state.js";
import type { Reader } from "../world.js";
import { blame, hostOf, learnSecrets } from "./ssh.js";

/** No release is being checked here, so a machine's fault gets the outcome "error" instead of "rejected". */
export function asMachineError(release: Release): (error: unknown) => never {
  return (error) => {
    const blamed = blame(release, error);
    if (!(blamed instanceof CutoverError) || blamed === error) throw error;
    throw new CutoverError(blamed.code, blamed.message, { diagnostics: blamed.diagnostics });
  };
}

export async function logIn(reader: Reader, release: Release, machine: Machine): Promise<Host> {
  await learnSecrets(reader, release);
  return hostOf(reader, release, machine).catch(asMachineError(release));
}
