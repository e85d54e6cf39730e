// Adopts servers that cutover did not build. It sends them traffic and checks them, and never destroys them.
import { attention } from "../../contracts/errors.js";
import type { Address } from "../../contracts/platform.js";
import { isVersion } from "../../system/versions.js";
import { needsSealing, plainCheck, proofOf, sealedForm } from "../health/proof.js";
import { targetAt } from "../health/round.js";
import { fact, remember } from "../loop/seen.js";
import { defineStep, record } from "../loop/step.js";
import type { Adoptee } from "../model/entries.js";
import { releaseId } from "../model/layout.js";
import { addressOf, certain, findRelease, releaseWithMachine } from "../model/queries.js";
import { holderIn } from "../model/split.js";
import type { Release } from "../model/state.js";
import { requireRouting } from "../traffic/routing.js";
import type { Reader } from "../world.js";
import { statusesOf } from "./locate.js";
import { sealOrWarn } from "./sealed.js";

/** The cloud has been asked whether this adopted release's machines still exist. */
export const LOCATED = fact("new-run");

/** The check for a server that passes none of the config's. Going back to it still expects it to answer. */
const ANY_ANSWER = plainCheck("GET /", "/", [200, 204, 301, 302, 303, 307, 308, 401, 403, 404]);

/**
 * Describes a server for adoption. The checks that it passes through the address now become its proof, so going back to
 * it expects no more than that.
 */
export async function probeAdoptee(
  reader: Reader,
  address: Address,
  machineId: string,
  others: string[] = [],
): Promise<Adoptee> {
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
  const suite = { checks: checks.length > 0 ? checks : [ANY_ANSWER], endpoint: config.endpoint };
  const adoptee = {
    id: releaseId(state, clock.randomId(6)),
    machine: { id: machineId, host: null },
    ...(others.length > 0 && { others: others.map((id) => ({ id, host: null })) }),
    version,
    proof: proofOf(suite),
  };
  if (needsSealing(adoptee.proof)) await sealOrWarn(reader, adoptee, "checks", sealedForm(suite));
  return adoptee;
}

/** An adopted standby never expires. This step condemns it once its machines are gone. */
export const lookForAdoptedStep = defineStep<{ release: Release }, { isGone: boolean }>({
  name: "look-for-adopted",
  async perform(context, { release }) {
    const statuses = await statusesOf(context, release.machines);
    return { isGone: statuses.every((status) => status?.state === "gone") };
  },
  respond: ({ isGone }, { release: { id } }, { state }) => [
    remember(LOCATED, id),
    ...(isGone && state.run?.green !== id ? [record({ type: "condemned", release: id })] : []),
  ],
  describe: () => null,
  predict: () => ({ found: { isGone: false } }),
});

/**
 * What `adopt` should make live: a known release's id, or a server to adopt. Null if nobody has the address, or the
 * live release does.
 */
export async function holderToAdopt(reader: Reader): Promise<string | Adoptee | null> {
  const { state } = reader;
  const routing = await requireRouting(reader);
  const adopted = (machineId: string): Promise<Adoptee> =>
    probeAdoptee(
      reader,
      addressOf(state),
      machineId,
      routing.machines.filter((id) => id !== machineId),
    );
  const owners = new Set(routing.machines.map((id) => releaseWithMachine(state, id)?.id));
  const arePools = reader.world.router.can.weights === "percent";
  if ((arePools ? routing.machines.length : owners.size) > 1) {
    const hint = "Give one of them all the traffic at the balancer, and run `cutover adopt` again.";
    throw attention("split-traffic", "Several releases share the traffic, and only one can be live.", hint);
  }
  if (routing.kind === "foreign") return adopted(routing.machineId);
  const release = findRelease(state, holderIn(routing.split));
  if (!release || release.role === "live") return null;
  // A condemned release cannot become live again, and a spare has no version. So the machine is adopted as a new
  // release, which also keeps it from being destroyed.
  return release.role === "condemned" || release.role === "spare"
    ? adopted(routing.machines[0] ?? certain(release.machines[0], "machine").id)
    : release.id;
}
