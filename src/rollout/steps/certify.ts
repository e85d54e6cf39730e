// Getting a certificate for each domain that lacks one, once the release has the address, and keeping it in the store.
import { CutoverError, messageOf, toCutoverError } from "../../contracts/errors.js";
import type { Machine } from "../../contracts/platform.js";
import { after } from "../../system/deadline.js";
import type { StepOf } from "../decision/step.js";
import type { Observation } from "../decision/view.js";
import { addressOf, certain, label, nameOf, withRole } from "../model/queries.js";
import { hasService, uncoveredDomains, wouldCutOff, type ServiceRelease } from "../model/service.js";
import type { Release } from "../model/state.js";
import { BRIEFLY, change, reach, type Allowance } from "../reach.js";
import { isFatal, type Progress, type StepContext } from "../session.js";
import { aside, type Reader } from "../world.js";

const POLL_MS = 500;
const SHORTEST_WAIT_MS = 15_000;
const LONGEST_WAIT_MS = 120_000;

function holderIn({ machines }: Release): Machine {
  return certain(machines[0], "machine");
}

function fetchCertificates(reader: Reader, release: ServiceRelease, allowance = BRIEFLY): Promise<string[]> {
  return reach(reader, release, holderIn(release), allowance, (host, signal) =>
    reader.world.remote.saveCertificates(host, release.service.issuer, signal),
  );
}

/** Brings what the release has renewed into the store. It only warns if it cannot. */
export async function saveCertificates(reader: Reader, release: Release | undefined): Promise<void> {
  if (!hasService(release) || release.service.domains.length === 0) return;
  await fetchCertificates(aside(reader), release).catch((error: unknown) => {
    reader.signal.throwIfAborted();
    const message = `A certificate that ${label(release)} has renewed may be missing from the store: ${messageOf(error)}`;
    reader.world.emit({ type: "warning", message });
  });
}

export async function pointsAtAddress({ world, state }: Reader, domain: string): Promise<boolean> {
  return (await world.remote.resolve(domain)).includes(addressOf(state).host);
}

/** A name that does not exist, as after a typo, can get no certificate, and the switch would take production down. */
export async function assertDomainExists({ world, state }: Pick<Reader, "world" | "state">): Promise<void> {
  const [live, domains] = [withRole(state, "live"), world.config.service?.domains ?? []];
  const [domain = ""] = domains;
  if (!live || !wouldCutOff(live, domains) || (await world.remote.resolve(domain)).length > 0) return;
  throw new CutoverError(
    "domain-not-found",
    `DNS has no address for ${domain}, so a new release could get no certificate, and could serve none of the visitors of ${label(live)}.`,
    {
      hint: `Correct service.domain, or add the DNS record "${domain}. A ${addressOf(state).host}". Then deploy again.`,
    },
  );
}

/** Returns the domains that have a certificate, and if one that is `due` has none, why. */
async function obtain(
  context: StepContext,
  release: ServiceRelease,
  { due, waitMs }: { due: string[]; waitMs: number },
  progress: Progress,
): Promise<{ covered: string[]; why: string }> {
  const { remote, clock } = context.world;
  const machine = holderIn(release);
  let { covered } = release.service;
  const leftMs = after(clock, waitMs);
  // A connection that drops says nothing about the issuer.
  const patiently = (): Allowance =>
    due.length > 0 ? { limitMs: Math.max(BRIEFLY.limitMs, leftMs()), retryMs: Math.max(0, leftMs()) } : BRIEFLY;
  try {
    await change(context, release, machine, patiently(), (host, signal) =>
      remote.requestCertificates(host, release.service.issuer, due.length > 0, signal),
    );
    do {
      covered = await fetchCertificates(context, release, patiently());
      const awaited = due.filter((domain) => !covered.includes(domain));
      if (awaited.length === 0) return { covered, why: "" };
      progress(`waiting for the issuer: ${awaited.join(", ")}`);
      await clock.sleep(POLL_MS, context.signal);
    } while (leftMs() > 0);
    return {
      covered,
      why: await reach(context, release, machine, BRIEFLY, (host, signal) => remote.proxyErrors(host, signal)),
    };
  } catch (error) {
    context.signal.throwIfAborted();
    if (isFatal(toCutoverError(error))) throw error;
    return { covered, why: messageOf(error) };
  }
}

export function certify(
  context: StepContext,
  { release, isOnTrial, required }: StepOf<"certify">,
): Promise<Observation> {
  const { session, world, state } = context;
  const { domains } = release.service;
  const wanted = uncoveredDomains(release.service);
  const again = `run \`cutover deploy ${nameOf(release)}\` again`;
  return session.step("certify", `Get a certificate for ${wanted.join(", ")}`, async (progress) => {
    const pointed = await Promise.all(wanted.map((domain) => pointsAtAddress(context, domain)));
    // A CDN before the address hides it from DNS.
    const due = wanted.filter((domain, index) => pointed[index] || required.includes(domain));
    const needed = due.filter((domain) => required.includes(domain) || domain === domains[0]);
    // Where there is a release to go back to, this wait is an outage.
    const isOutage = isOnTrial && needed.length > 0 && withRole(state, "live") !== undefined;
    const waitMs = Math.max(
      SHORTEST_WAIT_MS,
      isOutage ? world.config.maxOutageMs : Math.min(LONGEST_WAIT_MS, world.config.switchDeadlineMs),
    );
    const { covered: found, why } = await obtain(context, release, { due, waitMs }, progress);
    const covered = domains.filter((domain) => found.includes(domain));
    if (wanted.some((domain) => covered.includes(domain)))
      await session.record({ type: "service-changed", release: release.id, changes: { covered } });

    const missing = wanted.filter((domain) => !covered.includes(domain));
    for (const domain of missing) {
      const hint = `Check that ports 80 and 443 are open, and that the name has no other A or AAAA record. Then ${again}.`;
      const failure = `${label(release)} got no certificate for ${domain}.`;
      if (isOnTrial && needed.includes(domain))
        throw new CutoverError("no-certificate", failure, { outcome: "rejected", hint, diagnostics: why });
      const message = due.includes(domain)
        ? `${failure} ${hint} ${why}`.trim()
        : `${domain} does not point at the address yet, so it has no certificate, and visitors cannot use it. Add the DNS record "${domain}. A ${addressOf(state).host}", and ${again}, which replaces nothing.`;
      world.emit({ type: "warning", message });
    }
    return [
      { kind: "certified", release: release.id },
      missing.length > 0 ? `none yet for ${missing.join(", ")}` : null,
    ];
  });
}
