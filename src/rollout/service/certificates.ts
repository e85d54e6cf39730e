// Saves a service's certificates in the store.
import { messageOf } from "../../contracts/errors.js";
import type { Machine } from "../../contracts/platform.js";
import { fact } from "../loop/seen.js";
import { BRIEFLY, overSsh } from "../machines/ssh.js";
import { certain, label } from "../model/queries.js";
import { hasService, type ServiceRelease } from "../model/service.js";
import type { Release } from "../model/state.js";
import { aside, type Reader } from "../world.js";

/** The live release has been asked for its certificates, beside green's pull. */
export const CERTIFICATES_SAVED = fact("new-run");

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
