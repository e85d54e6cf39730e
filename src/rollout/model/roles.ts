// Adding releases and changing their roles. These functions change the state in place, so only the fold may call them.
import type { Adoptee } from "./entries.js";
import { isTrusted, poolName, withRole } from "./queries.js";
import type { Release, Role, State } from "./state.js";

/** How many earlier releases `rollback` can name. */
const PAST_LIMIT = 30;

export function addRelease(
  state: State,
  at: string,
  fields: Pick<Release, "id" | "version"> & Partial<Release>,
): Release {
  const release: Release = {
    role: "green",
    since: at,
    adopted: false,
    proven: false,
    irreversible: false,
    fingerprint: null,
    proof: null,
    stacks: [],
    machines: [],
    finishedHooks: [],
    expiresAt: null,
    lostAddressAt: null,
    note: null,
    ...fields,
  };
  state.releases.push(release);
  state.releaseCount++;
  return release;
}

export function addSpare(state: State, at: string, id: string): void {
  addRelease(state, at, { id, version: null, role: "spare", spare: { preparedAt: at, shape: null, isStocked: false } });
}

export function addAdoptee(state: State, at: string, { id, version, machine, others = [], proof }: Adoptee): Release {
  const machines = [machine, ...others];
  state.adoptedMachines = [...new Set([...state.adoptedMachines, ...machines.map((one) => one.id)])];
  const spare = withRole(state, "spare");
  const names = spare ? [poolName(state, spare), ...spare.machines.map((one) => one.id)] : [];
  if (names.some((name) => state.adoptedMachines.includes(name))) setRole(spare, "condemned", at);
  return addRelease(state, at, { id, version, proof, machines, adopted: true });
}

/** Condemning is final: a condemned release takes no other role. */
export function setRole(
  release: Release | undefined,
  role: Role,
  at: string,
  note: string | null = null,
  keptFor?: Release["keptFor"],
): void {
  if (!release || release.role === "condemned") return;
  Object.assign(release, { role, since: at, expiresAt: null });
  setNote(release, note, keptFor);
}

export function setNote(release: Release, note: string | null, keptFor?: Release["keptFor"]): void {
  release.note = note;
  if (keptFor) release.keptFor = keptFor;
  else delete release.keptFor;
}

/**
 * Makes `next` the live release. Blue becomes the standby if it is trusted and `standbyUntil` is set. The release that
 * loses its place, which is blue or the older standby, takes the role `otherwise`.
 */
export function replaceLive(
  state: State,
  next: Release,
  {
    at,
    standbyUntil,
    otherwise,
    keptBecause = "Kept, because what replaced it was never proven.",
    keptFor,
  }: {
    at: string;
    standbyUntil: string | null;
    otherwise: "condemned" | "kept";
    keptBecause?: string;
    keptFor?: Release["keptFor"];
  },
): void {
  const blue = withRole(state, "live");
  if (blue === next) return;
  const note = otherwise === "kept" ? keptBecause : null;
  setRole(next, "live", at);
  if (blue && isTrusted(blue) && standbyUntil !== null) {
    setRole(withRole(state, "standby"), otherwise, at, note, keptFor);
    setRole(blue, "standby", at);
    // An adopted standby never expires. Its server runs on anyway, so forgetting it would save nothing.
    blue.expiresAt = blue.adopted ? null : standbyUntil;
  } else {
    setRole(blue, otherwise, at, note, keptFor);
  }
  const { id, version, fingerprint, blueprint, proof, irreversible, service } = next;
  const entry = {
    id,
    version,
    fingerprint,
    ...(blueprint && { blueprint }),
    ...(service && { digests: service.digests }),
    proof,
    irreversible,
    avoid: !isTrusted(next),
  };
  state.past = [...state.past.filter((past) => past.id !== id), entry].slice(-PAST_LIMIT);
}
