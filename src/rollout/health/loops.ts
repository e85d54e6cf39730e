// Finds a site that redirects its visitors in a loop. The checks cannot, since they go to the address and past any CDN.
import { CutoverError } from "../../contracts/errors.js";
import { fact, remember } from "../loop/seen.js";
import { defineStep, type Next } from "../loop/step.js";
import type { View } from "../loop/view.js";
import { addressOf, hasTraffic, label, withRole } from "../model/queries.js";
import { originOf } from "../model/reports.js";
import type { Release } from "../model/state.js";
import type { Reader } from "../world.js";

const LOOPS_NOTED = fact("new-run");
const NO_NEW_LOOP = fact("new-run");

interface Loop {
  url: string;
  /** The releases that the replies name. */
  releases: string[];
}

/** The names by which visitors reach a service. */
function namesOf({ endpoint }: View["config"], { service, proof }: Release): string[] {
  const { host } = proof?.endpoint ?? endpoint;
  if (!service) return [];
  return service.domains.length > 0 || host === undefined ? service.domains : [host.toLowerCase()];
}

async function findLoops({ world, state, signal }: Reader, release: Release): Promise<Loop[]> {
  const { remote, config } = world;
  const { protocol, port } = release.proof?.endpoint ?? config.endpoint;
  const found = await Promise.all(
    namesOf(config, release).map(async (name) =>
      (await remote.lookUp(name)).addresses.slice(0, 1).map((address) => [name, address] as const),
    ),
  );
  const addresses = Object.fromEntries(found.flat());
  const urls = found.flat().flatMap(([name, address]) => {
    const own = originOf(protocol, name, port);
    // A CDN has protocols and ports of its own.
    return address === addressOf(state).host ? [own] : [...new Set([`https://${name}`, `http://${name}`, own])];
  });
  const visits = await Promise.all(urls.map(async (url) => ({ url, ...(await remote.visit(url, addresses, signal)) })));
  return visits.filter(({ loops }) => loops);
}

function loopError(message: string, outcome: "rejected" | "attention"): CutoverError {
  const hint =
    'If a CDN is in front, name it in `service.proxy.trust`, as in `proxy: { trust: ["cloudflare"] }`, and purge any redirect that it has cached. An app that redirects to HTTPS must believe X-Forwarded-Proto. Then deploy again.';
  return new CutoverError("redirect-loop", message, { outcome, hint });
}

/** A loop in which no reply is a release's may be another site's, or a CDN's way to keep robots out. That is a warning. */
export async function loopTrouble(reader: Reader, live: Release): Promise<CutoverError | null> {
  const loops = await findLoops(reader, live);
  const own = loops.find(({ releases }) => releases.length > 0);
  if (own) return loopError(`Visitors cannot open ${own.url}: it redirects in a loop.`, "attention");
  if (loops[0]) {
    const message = `${loops[0].url} redirects in a loop, and no reply in it names a release. If a CDN is in front, check its redirect rules and \`service.proxy.trust\`.`;
    reader.world.emit({ type: "warning", message });
  }
  return null;
}

export const noteLoopsStep = defineStep<{ release: Release }, null>({
  name: "note-loops",
  async perform(context, { release }) {
    const urls = (await findLoops(context, release)).map(({ url }) => url);
    if (urls.length > 0) await context.record({ type: "loops-found", urls });
    return null;
  },
  respond: () => [remember(LOOPS_NOTED)],
  describe: () => null,
  predict: () => ({ found: null }),
});

const refuseNewLoopStep = defineStep<{ release: Release; earlier: string[] }, null>({
  name: "refuse-new-loop",
  async perform(context, { release, earlier }) {
    const loops = await findLoops(context, release);
    const added = loops.find(({ url, releases }) => releases.includes(release.id) && !earlier.includes(url));
    if (added) throw loopError(`With ${label(release)}, ${added.url} redirects in a loop.`, "rejected");
    return null;
  },
  respond: () => [remember(NO_NEW_LOOP)],
  describe: () => null,
  predict: () => ({ found: null }),
});

function canGoBackFromLoop({ state, config }: View, green: Release): boolean {
  return withRole(state, "live") !== undefined && namesOf(config, green).length > 0;
}

/** Going back would not mend a loop that is already there, so such a loop must not fail green. */
export function noteLoops(view: View, green: Release): Next {
  const isDue = canGoBackFromLoop(view, green) && !hasTraffic(view.state, green.id) && !view.seen.has(LOOPS_NOTED);
  return isDue ? noteLoopsStep({ release: green }) : null;
}

/** Fails a green that has brought a loop with it. The last look at production reports any other loop. */
export function refuseNewLoop(view: View, green: Release): Next {
  if (!canGoBackFromLoop(view, green) || view.seen.has(NO_NEW_LOOP)) return null;
  return refuseNewLoopStep({ release: green, earlier: view.state.run?.earlierLoops ?? [] });
}
