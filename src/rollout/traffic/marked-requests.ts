// Shows that a balancer sends requests to a release, whatever the replies look like: marked requests go to the address,
// while the release's machines look out for the mark.
import { isDoneWithin } from "../../system/deadline.js";
import { probeAddress } from "../health/probe-address.js";
import { plainCheck, type CheckSuite } from "../health/proof.js";
import { BRIEFLY, overSsh } from "../machines/ssh.js";
import type { Release } from "../model/state.js";
import { aside, type Reader } from "../world.js";

export const MARKER_HEADER = "X-Cutover-Marker";

const LISTEN_MS = 2000;
const PAUSE_MS = 100;

/**
 * Whether a request to the address was seen to arrive at one of the release's machines. Null where that cannot be seen: it
 * has no SSH, or the requests reach it encrypted. A machine that does not answer has seen nothing.
 */
export async function getsRequests(
  reader: Reader,
  release: Release,
  { endpoint }: CheckSuite,
  path: string,
): Promise<boolean | null> {
  if (!release.ssh || endpoint.direct.protocol !== "http") return null;
  const { clock, remote } = reader.world;
  const marker = `marked-for-${release.id}`;
  const suite = {
    checks: [{ ...plainCheck("a marked request", path), headers: { [MARKER_HEADER]: marker } }],
    endpoint,
  };
  const listening = Promise.all(
    release.machines.map((machine) =>
      overSsh(aside(reader), release, machine, BRIEFLY, (host, signal) =>
        remote.seesMarker(host, { marker, ms: LISTEN_MS }, signal),
      ).catch(() => false),
    ),
  );
  while (!(await isDoneWithin(clock, PAUSE_MS, listening, reader.signal)))
    await probeAddress(reader, null, suite, { limitMs: LISTEN_MS });
  const answers = await listening;
  return answers.every((answer) => answer === null) ? null : answers.includes(true);
}
