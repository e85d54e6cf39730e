import type { HttpCheck } from "../../contracts/config.js";
import type { Address } from "../../contracts/platform.js";
import { isVersion } from "../../system/versions.js";
import { releaseId } from "../layout.js";
import type { Adoptee } from "../model/entries.js";
import { targetAt } from "../probe.js";
import { proofOf } from "../proof.js";
import type { Reader } from "../session.js";

/** For a server that passes none of the checks: it is at least expected to answer. */
const ANY_ANSWER: HttpCheck = {
  kind: "http",
  name: "GET /",
  path: "/",
  method: "GET",
  timeoutMs: 5000,
  status: [200, 204, 301, 302, 303, 307, 308, 401, 403, 404],
};

/** Notes what a server that cutover did not build answers through the address. Going back to it expects no more. */
export async function examineAdoptee(
  { world, state, signal }: Reader,
  address: Address,
  machineId: string,
): Promise<Adoptee> {
  const { config, prober, clock } = world;
  const { results } = await prober.round(
    targetAt(config.endpoint, address, { version: null, via: "address" }),
    config.checks,
    signal,
  );
  const named = results.find((result) => result.passed && result.version !== null)?.version ?? null;
  const version = named !== null && isVersion(named) ? named : null;
  const checks = config.checks.filter((_, index) => results[index]?.passed);
  return {
    id: releaseId(state, clock.randomId(6)),
    machine: { id: machineId, host: null },
    version,
    proof: proofOf({ checks: checks.length > 0 ? checks : [ANY_ANSWER], endpoint: config.endpoint }),
  };
}
