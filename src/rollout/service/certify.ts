// Gets a certificate for each domain that lacks one, once the release has the address.
import { CutoverError, isStoreFault, messageOf, toCutoverError } from "../../contracts/errors.js";
import { after } from "../../system/deadline.js";
import { fact, remember } from "../loop/seen.js";
import { defineStep, type StepContext } from "../loop/step.js";
import { sealedService } from "../machines/inputs.js";
import { BRIEFLY, changeOverSsh, overSsh, type Allowance } from "../machines/ssh.js";
import { addressOf, label, nameOf } from "../model/queries.js";
import { uncoveredDomains, type ServiceRelease } from "../model/service.js";
import type { Progress } from "../world.js";
import { fetchCertificates, firstMachineOf } from "./certificates.js";
import { destinationOf, leadsHere, type Destination } from "./domains.js";
import { serviceChange } from "./install.js";

/** `certifyStep` has run for this release, whether or not it got the certificates. */
export const CERTIFIED = fact("new-run");

const POLL_MS = 500;

/** The wait for a domain that may not lead to the address at all. */
const BRIEF_WAIT_MS = 15_000;

/**
 * The pauses before the proxy is told to try again after a failure. Left alone it would wait for a minute, and then longer.
 * Let's Encrypt allows five failures an hour, so there are only two. The second is as long as the wait allows, since that
 * issuer remembers what DNS said for up to a minute.
 */
function retryPauses(waitMs: number): number[] {
  return [5000, Math.max(5000, Math.min(60_000, waitMs - 15_000))];
}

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
  const destinations = await Promise.all(wanted.map((domain) => destinationOf(context, domain)));
  const destination = (domain: string): Destination => destinations[wanted.indexOf(domain)] ?? "unknown";
  const hasCdn = !destinations.every(leadsHere) && (await sealedService(context, release))?.trust !== undefined;
  const due = wanted.filter((domain) => leadsHere(destination(domain)) || required.includes(domain));
  // A CDN may shut this runner out, and still let the issuer through.
  const possible = wanted.filter(
    (domain) => destination(domain) === "unknown" || (hasCdn && destination(domain) === "elsewhere"),
  );
  // Behind a CDN, visitors see the CDN's certificate.
  const needed = due.filter(
    (domain) => required.includes(domain) || (domain === domains[0] && destination(domain) === "address"),
  );
  const waitMs = needed.length > 0 ? args.waitMs.needed : args.waitMs.otherwise;
  const { covered: found, why } = await requestAndWait(context, release, { due, possible, waitMs }, progress);
  const covered = domains.filter((domain) => found.includes(domain));
  if (wanted.some((domain) => covered.includes(domain))) await context.record(serviceChange(release, { covered }));

  const missing = wanted.filter((domain) => !covered.includes(domain));
  const again = `run \`cutover deploy ${nameOf(release)}\` again`;
  for (const domain of missing) {
    const isBehindCdn = destination(domain) === "cdn" || (hasCdn && destination(domain) !== "address");
    const { host } = addressOf(state);
    const hint = isBehindCdn
      ? `Check that the name leads to your CDN, and that the CDN passes /.well-known/acme-challenge/ on to ${host} over plain HTTP. Then ${again}.`
      : `Check that ports 80 and 443 are open, and that the name has no other A or AAAA record. Then ${again}.`;
    const failure = `${label(release)} got no certificate for ${domain}.`;
    if (mayFailRelease && needed.includes(domain))
      throw new CutoverError("no-certificate", failure, { outcome: "rejected", hint, diagnostics: why });
    const doubt = destination(domain) === "unknown" ? ", as far as this runner's resolver knows" : "";
    const message =
      due.includes(domain) || isBehindCdn
        ? `${failure} ${hint} ${why}`.trim()
        : `${domain} does not point at the address yet${doubt}, so it has no certificate, and visitors cannot use it. Add the DNS record "${domain}. A ${host}", and ${again}, which replaces nothing.`;
    world.emit({ type: "warning", message });
  }
  return missing;
}

interface Request {
  /** The domains to wait for, and to try again for. */
  due: string[];
  /** These may not lead to the address, so they get one try. */
  possible: string[];
  waitMs: number;
}

/** Returns the domains that have a certificate. If one that was waited for has none, `why` gives the reason. */
async function requestAndWait(
  context: StepContext,
  release: ServiceRelease,
  { due, possible, waitMs }: Request,
  progress: Progress,
): Promise<{ covered: string[]; why: string }> {
  const { remote, clock } = context.world;
  const machine = firstMachineOf(release);
  let { covered } = release.service;
  let awaited = [...new Set([...due, ...possible])];
  const leftMs = after(clock, waitMs);
  const pauses = retryPauses(waitMs);
  const briefLeftMs = after(clock, BRIEF_WAIT_MS);
  // A dropped connection says nothing about the issuer, so SSH is retried for as long as the issuer is waited for.
  const allowance = (): Allowance =>
    due.length > 0 ? { limitMs: Math.max(BRIEFLY.limitMs, leftMs()), retryMs: Math.max(0, leftMs()) } : BRIEFLY;
  /** Returns the time that is left until it may be asked again. */
  async function ask(): Promise<() => number> {
    await changeOverSsh(context, release, machine, allowance(), (host, signal) =>
      remote.requestCertificates(host, release.service.issuer, awaited.length > 0, signal),
    );
    return after(clock, pauses.shift() ?? Infinity);
  }
  /** Asking again any sooner would cut short a try that is still under way. */
  async function haveAllFailed(): Promise<boolean> {
    const failed = await overSsh(context, release, machine, allowance(), (host, signal) =>
      remote.failedDomains(host, signal),
    );
    return awaited.every((domain) => failed.includes(domain));
  }
  try {
    let pauseLeftMs = await ask();
    for (;;) {
      covered = await fetchCertificates(context, release, allowance());
      awaited = awaited.filter((domain) => !covered.includes(domain));
      if (awaited.length === 0) return { covered, why: "" };
      const isDue = awaited.some((domain) => due.includes(domain));
      if ((isDue ? leftMs() : briefLeftMs()) <= 0) break;
      progress(`waiting for the issuer: ${awaited.join(", ")}`);
      if (pauseLeftMs() <= 0 && (await haveAllFailed())) {
        if (!isDue) break;
        pauseLeftMs = await ask();
      }
      await clock.sleep(POLL_MS, context.signal);
    }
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
