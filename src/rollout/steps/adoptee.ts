import type { HttpCheck } from "../../contracts/config.js";
import type { Address } from "../../contracts/platform.js";
import { isVersion } from "../../system/versions.js";
import { releaseId } from "../layout.js";
import type { Adoptee } from "../model/entries.js";
import type { Release } from "../model/state.js";
import { locate, targetAt } from "../probe.js";
import { needsSealing, proofOf, sealedForm } from "../proof.js";
import { sealOrWarn } from "../sealed.js";
import type { Reader } from "../reader.js";
import type { StepContext } from "./context.js";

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
export async function examineAdoptee(reader: Reader, address: Address, machineId: string): Promise<Adoptee> {
  const { world, state, signal } = reader;
  const { config, prober, clock } = world;
  const { results } = await prober.round(
    targetAt(config.endpoint, address, { version: null, via: "address" }),
    config.checks,
    signal,
  );
  const named = results.find((result) => result.passed && result.version !== null)?.version ?? null;
  const version = named !== null && isVersion(named) ? named : null;
  const checks = config.checks.filter((_, index) => results[index]?.passed);
  const exam = { checks: checks.length > 0 ? checks : [ANY_ANSWER], endpoint: config.endpoint };
  const adoptee = {
    id: releaseId(state, clock.randomId(6)),
    machine: { id: machineId, host: null },
    version,
    proof: proofOf(exam),
  };
  if (needsSealing(adoptee.proof)) await sealOrWarn(reader, adoptee, "checks", sealedForm(exam));
  return adoptee;
}

/** An adopted server is the standby for as long as it is there. */
export async function lookForAdopted(context: StepContext, standby: Release): Promise<void> {
  const { session } = context;
  const statuses = await Promise.all(standby.machines.map((machine) => locate(context, machine).catch(() => null)));
  session.facts.add(`seen running ${standby.id}`);
  if (statuses.every((status) => status?.state === "gone") && session.state.run?.green !== standby.id)
    await session.record({ type: "condemned", release: standby.id });
}
