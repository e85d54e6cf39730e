// Saves a service's certificates in the store, and checks where its domains point.
import { CutoverError, messageOf } from "../../contracts/errors.js";
import type { Machine } from "../../contracts/platform.js";
import { BRIEFLY, overSsh } from "../machines/ssh.js";
import { addressOf, certain, label, withRole } from "../model/queries.js";
import { hasService, wouldCutOff, type ServiceRelease } from "../model/service.js";
import type { Release } from "../model/state.js";
import { aside, type Reader } from "../world.js";

export function firstMachineOf({ machines }: Release): Machine {
  return certain(machines[0], "machine");
}

export function fetchCertificates(reader: Reader, release: ServiceRelease, allowance = BRIEFLY): Promise<string[]> {
  return overSsh(reader, release, firstMachineOf(release), allowance, (host, signal) =>
    reader.world.remote.saveCertificates(host, release.service.issuer, signal),
  );
}

/** Copies any certificate that the release has renewed into the store. A failure is only a warning. */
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

/**
 * Refuses a domain that is not in DNS, as after a typo. It can get no certificate, so the switch would take production
 * down.
 */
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
