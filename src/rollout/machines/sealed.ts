// Keeps each release's machine inputs, checks and registry login in the store, so that a rollback restores what ran.
// They contain secrets, so they are sealed: encrypted with the keyring.
import type { Endpoint, HttpCheck, Outputs } from "../../contracts/config.js";
import { CutoverError, messageOf, toCutoverError } from "../../contracts/errors.js";
import type { JsonObject } from "../../contracts/json.js";
import type { RegistryLogin } from "../../contracts/remote.js";
import { after, byDeadline, persistently } from "../../system/deadline.js";
import { registerSecret, secretsIn } from "../../system/secrets.js";
import { maskCredentialsIn, maskPartsOf } from "../../system/unmarked-secrets.js";
import { waitUpTo } from "../loop/limits.js";
import { label } from "../model/queries.js";
import type { Release, State } from "../model/state.js";
import type { Reader } from "../world.js";

/** The limit is generous because sealing may have to start Pulumi and call a secrets provider. */
const LIMIT_MS = 60_000;

export interface Sealed {
  /** `outputs` are the stack outputs that the inputs were worked out from. */
  inputs: { inputs: JsonObject; outputs: Outputs };
  /** Each check has the same `key` as in the release's proof in the journal. */
  checks: { checks: { key: string; check: HttpCheck }[]; endpoint: Endpoint };
  login: RegistryLogin;
}

interface Envelope {
  /** The name that it is stored under, so that one release's copy cannot pass for another's. */
  name: string;
  value: unknown;
  /** The secrets in the value. They must be masked when it is opened, even if the config no longer has them. */
  secrets: string[];
  /** The secrets of which the value has only a part, such as the password out of a URL. */
  inPart?: string[];
}

type Sealer = <Part extends keyof Sealed>(
  reader: Reader,
  release: Pick<Release, "id" | "version">,
  part: Part,
  value: Sealed[Part],
) => Promise<void>;

function lossOf(release: Pick<Release, "id" | "version">, part: string): string {
  return `The ${part} of ${label(release)} could not be sealed, so a rollback to it`;
}

export const sealOrFail: Sealer = (reader, release, part, value) =>
  seal(reader, `${release.id}.${part}`, value).catch((error: unknown) => {
    reader.signal.throwIfAborted();
    throw new CutoverError("not-sealed", `${lossOf(release, part)} could not restore them. ${messageOf(error)}`, {
      hint: "Mend the store or the secrets provider, and deploy again.",
      cause: error,
    });
  });

export const sealOrWarn: Sealer = (reader, release, part, value) =>
  seal(reader, `${release.id}.${part}`, value).catch((error: unknown) => {
    reader.signal.throwIfAborted();
    const message = `${lossOf(release, part)} will use today's config. ${messageOf(error)}`;
    reader.world.emit({ type: "warning", message });
  });

async function seal({ world, signal, unsealed }: Reader, name: string, value: unknown): Promise<void> {
  const { whole, inPart } = secretsIn(JSON.stringify(value));
  const envelope: Envelope = { name, value, secrets: whole, inPart };
  maskCredentialsIn(value);
  unsealed.set(name, value);
  const write = async (limit: AbortSignal): Promise<void> => {
    const sealed = await world.keyring.seal(JSON.stringify(envelope), limit);
    await persistently(world.clock, world.config.switchDeadlineMs, limit, () =>
      world.archive.write("sealed", name, sealed),
    );
  };
  const overdue = (): Error => new Error("It took too long.");
  await byDeadline(world.clock, { leftMs: after(world.clock, LIMIT_MS), overdue, signal }, write);
}

async function open({ world }: Reader, name: string, signal: AbortSignal): Promise<unknown> {
  const text = await world.archive.read("sealed", name);
  if (text === null) return new CutoverError("not-sealed", "The store has no sealed copy of them.");
  try {
    const envelope = JSON.parse(await world.keyring.unseal(text, signal)) as Envelope;
    if (envelope.name !== name) return new CutoverError("sealed-damaged", "Their sealed copy is another release's.");
    for (const secret of envelope.secrets) registerSecret(secret);
    envelope.inPart?.forEach(maskPartsOf);
    maskCredentialsIn(envelope.value);
    return envelope.value;
  } catch (thrown) {
    const error = toCutoverError(thrown);
    if (error.transient || signal.aborted) throw error;
    return error;
  }
}

/** Returns the value, or the error that says why there is none. After a transient error, a later call tries again. */
export async function unseal<Part extends keyof Sealed>(
  reader: Reader,
  release: string,
  part: Part,
): Promise<Sealed[Part] | CutoverError> {
  const { world, signal, unsealed } = reader;
  const name = `${release}.${part}`;
  const overdue = (): Error =>
    new CutoverError("store-unreachable", "Their sealed copy could not be read in time.", { transient: true });
  try {
    if (!unsealed.has(name)) {
      const deadline = { leftMs: waitUpTo(reader, LIMIT_MS), overdue, signal };
      unsealed.set(name, await byDeadline(world.clock, deadline, (limit) => open(reader, name, limit)));
    }
    return unsealed.get(name) as Sealed[Part] | CutoverError;
  } catch (error) {
    signal.throwIfAborted();
    return toCutoverError(error);
  }
}

/** Removes the sealed copies of releases that no rollback can go back to any more. */
export async function discardSealed({ archive }: Reader["world"], state: State): Promise<void> {
  const needed = [...state.releases, ...state.past].map(({ id }) => id);
  for (const name of await archive.names("sealed")) {
    const [, release = "", number] = /^(r(\d+)-\w+)\.(?:inputs|checks|login)$/.exec(name) ?? [];
    // A release with a higher number belongs to a later owner, which happens if this process has lost its lease.
    if (Number(number) <= state.releaseCount && !needed.includes(release)) await archive.remove("sealed", name);
  }
}
