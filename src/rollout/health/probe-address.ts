// Runs rounds of checks through the address, and works out which release answered.
import { addressOf, hasTraffic, label } from "../model/queries.js";
import type { Release } from "../model/state.js";
import type { Reader } from "../world.js";
import { suiteFor, type CheckSuite } from "./proof.js";
import { firstPass, roundBesideHold, targetAt, type Verdict } from "./round.js";

/**
 * Runs one round through the address. `host` replaces the address's IP, to go through DNS. `limitMs` caps each check's
 * timeout. Without it, a round that timed out during a hold is repeated until the hold is over.
 */
export async function probeAddress(
  reader: Reader,
  version: string | null,
  suite: CheckSuite,
  { host, limitMs }: { host?: string | undefined; limitMs?: number | undefined } = {},
): Promise<Verdict> {
  const address = addressOf(reader.state);
  const place = { host: host ?? address.host, port: address.port };
  const target = targetAt(suite.endpoint, place, { version, via: "address" });
  for (;;) {
    const verdict = await roundBesideHold(
      reader,
      target,
      suite,
      () => reader.holds.endAtAddress(reader.state),
      limitMs,
    );
    if (!verdict.wasHeld || limitMs !== undefined) return verdict;
  }
}

export interface TrafficRound extends Verdict {
  /**
   * The round failed, but not through this release's fault. Usually the move has not taken effect everywhere yet, so
   * the address answers as another release or holds the connection.
   */
  isEarlier: boolean;
  /** The answer came from this very release: a reply names it, or no other release could be mistaken for it. */
  isToldApart: boolean;
}

/** Runs one round through the address, and fails it if the replies name another release that looks like this one. */
export async function probeTraffic(
  reader: Reader,
  release: Release,
  suite: CheckSuite,
  limitMs = Infinity,
): Promise<TrafficRound> {
  const verdict = await probeAddress(reader, release.version, suite, { limitMs });
  const others = reader.state.releases.filter(({ id }) => id !== release.id);
  const versions = verdict.results.flatMap(({ version }) => version ?? []);
  const rivals = others.filter(({ version }) => versions.length === 0 || version === release.version);
  const isNamed = verdict.releases.includes(release.id);
  // An adopted machine answers with the id that it was built under, which may be another release's.
  const named = isNamed || release.adopted ? undefined : rivals.find(({ id }) => verdict.releases.includes(id));
  if (named && verdict.kind === "passed") {
    return {
      ...verdict,
      kind: "failed",
      reason: `the reply names ${label(named)}`,
      isEarlier: true,
      isToldApart: false,
    };
  }
  const isOtherVersion = others.some(({ version }) => version !== release.version && versions.includes(version ?? ""));
  const { green } = reader.state.run ?? {};
  const hasRival = rivals.some(({ id, role }) => role === "live" || id === green);
  return {
    ...verdict,
    isEarlier: verdict.kind !== "passed" && (isOtherVersion || verdict.wasHeld === true),
    isToldApart: isNamed || !hasRival,
  };
}

/** Whether the address is provably answered by this release, which should have no traffic. */
export async function isAnsweredBy(reader: Reader, release: Release, limitMs?: number): Promise<boolean> {
  const { world, state } = reader;
  const { results, releases } = await probeAddress(reader, null, world.config, { limitMs });
  const mayAnswer = state.releases.filter(({ id, role }) => role !== "condemned" || hasTraffic(state, id));
  const isUnique = mayAnswer.every(({ version }) => version !== release.version);
  const isNamed = releases.length > 0 && releases.every((id) => id === release.id);
  return isNamed || (isUnique && results.some(({ version }) => version !== null && version === release.version));
}

/** Checks a release through the address, with the checks that it was proven with. */
export async function probeProven(reader: Reader, release: Release): Promise<Verdict> {
  const suite = await suiteFor(reader, release);
  return firstPass(reader, () => probeAddress(reader, release.version, suite));
}
