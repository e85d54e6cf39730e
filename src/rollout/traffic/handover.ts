// Whether a release has joined a balancer that weighs by machine and does not say. Until it has, no old machine may leave.
import type { BalancerCheck } from "../../contracts/platform.js";
import { probeAddress } from "../health/probe-address.js";
import { probeKnownMachines } from "../health/probe-machines.js";
import { plainCheck, suiteFor, type CheckSuite } from "../health/proof.js";
import type { Verdict } from "../health/round.js";
import { hasTraffic } from "../model/queries.js";
import type { Release } from "../model/state.js";
import type { Reader } from "../world.js";
import { getsRequests } from "./marked-requests.js";

const PROBE_MS = 2000;

function versionsIn({ results }: Verdict): string[] {
  return results.flatMap(({ version }) => version ?? []);
}

/** The balancer sends a bare request to the machine's IP. Over TLS the name stays, or the certificate would be refused. */
function suiteOf({ protocol, port, path, statusBelow }: BalancerCheck, { endpoint }: CheckSuite): CheckSuite {
  const statuses = Array.from({ length: statusBelow - 200 }, (_, index) => 200 + index);
  const direct = { ...(protocol === "https" && endpoint.direct), protocol, port };
  return { checks: [plainCheck("the balancer's health check", path, statuses)], endpoint: { ...endpoint, direct } };
}

/**
 * A reply at the address that names no release may be the old one's. It is not the new one's if that names its release
 * or its version. If neither release does, its machines must see a request arrive. Where they cannot, they must pass the
 * balancer's own health check, and the proof is left to the confirmation.
 */
async function mayBeFrom(
  reader: Reader,
  to: Release,
  suite: CheckSuite,
  reply: Verdict,
  check: BalancerCheck | undefined,
): Promise<boolean> {
  const own = await probeKnownMachines(reader, to, suite, [], PROBE_MS);
  if (own.kind !== "passed" || own.releases.includes(to.id)) return false;
  if (versionsIn(own).length > 0 && versionsIn(reply).length === 0) return false;
  const isSeen = await getsRequests(reader, to, suite, check?.path ?? "/");
  if (isSeen !== null) return isSeen;
  return !check || (await probeKnownMachines(reader, to, suiteOf(check, suite), [], PROBE_MS)).kind === "passed";
}

/** Going back takes any answer that could be the release's, since no further look may delay it. */
export async function isAnswering(
  reader: Reader,
  to: Release,
  isWayBack: boolean,
  check: BalancerCheck | undefined,
): Promise<boolean> {
  const { state } = reader;
  const suite = await suiteFor(reader, to);
  const reply = await probeAddress(reader, null, suite, { limitMs: PROBE_MS });
  if (reply.releases.length > 0 && !to.adopted) return reply.releases.includes(to.id);
  const versions = versionsIn(reply);
  const isPossible =
    versions.length > 0 && to.version !== null ? versions.includes(to.version) : reply.kind === "passed";
  if (!isPossible || isWayBack) return isPossible;
  const others = state.releases.filter(({ id }) => id !== to.id && hasTraffic(state, id));
  const isToldApart = others.every(({ version }) => versions.length > 0 && version !== null && version !== to.version);
  return isToldApart || mayBeFrom(reader, to, suite, reply, check);
}
