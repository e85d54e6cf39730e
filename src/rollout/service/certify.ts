// Gets a certificate for each domain that lacks one, once the release has the address.
import { CutoverError, messageOf, toCutoverError } from "../../contracts/errors.js";
import { after } from "../../system/deadline.js";
import { fact, remember } from "../loop/seen.js";
import { isStoreFault } from "../loop/session.js";
import { defineStep, type StepContext } from "../loop/step.js";
import { BRIEFLY, changeOverSsh, overSsh, type Allowance } from "../machines/ssh.js";
import { addressOf, label, nameOf } from "../model/queries.js";
import { uncoveredDomains, type ServiceRelease } from "../model/service.js";
import type { Progress } from "../world.js";
import { fetchCertificates, firstMachineOf, pointsAtAddress } from "./certificates.js";
import { serviceChange } from "./install.js";

/** `certifyStep` has run for this release, whether or not it got the certificates. */
export const CERTIFIED = fact("new-run");

const POLL_MS = 500;

interface CertifyArgs {
  release: ServiceRelease;
  /** The domains that must get a certificate, or visitors would be worse off than before the switch. */
  required: string[];
  /** If true, the release fails when a certificate that visitors need does not come. If false, that is a warning. */
  mayFailRelease: boolean;
  /** How long to wait for the issuer: `needed` if visitors need one of the certificates, and `otherwise` if not. */
  waitMs: { needed: number; otherwise: number };
}

export const certifyStep = defineStep<CertifyArgs, null>({
  name: "certify",
  perform: (context, args) =>
    context.show("certify", titleFor(args), async (progress) => {
      const missing = await getCertificates(context, args, progress);
      return [null, missing.length > 0 ? `none yet for ${missing.join(", ")}` : null];
    }),
  respond: (_, { release }) => [remember(CERTIFIED, release.id)],
  describe: titleFor,
  predict: () => ({ found: null }),
});

function titleFor({ release }: CertifyArgs): string {
  return `Get a certificate for ${uncoveredDomains(release.service).join(", ")}`;
}

/** Returns the domains that still have no certificate. */
async function getCertificates(context: StepContext, args: CertifyArgs, progress: Progress): Promise<string[]> {
  const { world, state } = context;
  const { release, required, mayFailRelease } = args;
  const { domains } = release.service;
  const wanted = uncoveredDomains(release.service);
  const pointed = await Promise.all(wanted.map((domain) => pointsAtAddress(context, domain)));
  // A required domain is tried even if DNS does not point at the address, since a CDN in front may hide that.
  const due = wanted.filter((domain, index) => pointed[index] || required.includes(domain));
  const needed = due.filter((domain) => required.includes(domain) || domain === domains[0]);
  const waitMs = needed.length > 0 ? args.waitMs.needed : args.waitMs.otherwise;
  const { covered: found, why } = await requestAndWait(context, release, { due, waitMs }, progress);
  const covered = domains.filter((domain) => found.includes(domain));
  if (wanted.some((domain) => covered.includes(domain))) await context.record(serviceChange(release, { covered }));

  const missing = wanted.filter((domain) => !covered.includes(domain));
  const again = `run \`cutover deploy ${nameOf(release)}\` again`;
  for (const domain of missing) {
    const hint = `Check that ports 80 and 443 are open, and that the name has no other A or AAAA record. Then ${again}.`;
    const failure = `${label(release)} got no certificate for ${domain}.`;
    if (mayFailRelease && needed.includes(domain))
      throw new CutoverError("no-certificate", failure, { outcome: "rejected", hint, diagnostics: why });
    const message = due.includes(domain)
      ? `${failure} ${hint} ${why}`.trim()
      : `${domain} does not point at the address yet, so it has no certificate, and visitors cannot use it. Add the DNS record "${domain}. A ${addressOf(state).host}", and ${again}, which replaces nothing.`;
    world.emit({ type: "warning", message });
  }
  return missing;
}

/** Returns the domains that have a certificate. If one that is `due` has none, `why` gives the reason. */
async function requestAndWait(
  context: StepContext,
  release: ServiceRelease,
  { due, waitMs }: { due: string[]; waitMs: number },
  progress: Progress,
): Promise<{ covered: string[]; why: string }> {
  const { remote, clock } = context.world;
  const machine = firstMachineOf(release);
  let { covered } = release.service;
  const leftMs = after(clock, waitMs);
  // A dropped connection says nothing about the issuer, so SSH is retried for as long as the issuer is waited for.
  const allowance = (): Allowance =>
    due.length > 0 ? { limitMs: Math.max(BRIEFLY.limitMs, leftMs()), retryMs: Math.max(0, leftMs()) } : BRIEFLY;
  try {
    await changeOverSsh(context, release, machine, allowance(), (host, signal) =>
      remote.requestCertificates(host, release.service.issuer, due.length > 0, signal),
    );
    do {
      covered = await fetchCertificates(context, release, allowance());
      const awaited = due.filter((domain) => !covered.includes(domain));
      if (awaited.length === 0) return { covered, why: "" };
      progress(`waiting for the issuer: ${awaited.join(", ")}`);
      await clock.sleep(POLL_MS, context.signal);
    } while (leftMs() > 0);
    return {
      covered,
      why: await overSsh(context, release, machine, BRIEFLY, (host, signal) => remote.proxyErrors(host, signal)),
    };
  } catch (error) {
    context.signal.throwIfAborted();
    if (isStoreFault(toCutoverError(error))) throw error;
    return { covered, why: messageOf(error) };
  }
}
