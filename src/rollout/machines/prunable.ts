// For `cutover prune`: finds what can be removed, and the strays that must be left alone.
import type { Leftover } from "../../contracts/results.js";
import { hasTraffic, isKeptOnPurpose } from "../model/queries.js";
import { leftoverOf } from "../model/reports.js";
import { spareIn, whySpent } from "../model/spare.js";
import type { Reader } from "../world.js";
import { dueReleases } from "./decide/retire.js";
import { findStrays } from "./strays.js";

export async function findPrunable(reader: Reader): Promise<{ planned: Leftover[]; leftAlone: Leftover[] }> {
  const { world, state } = reader;
  const now = world.clock.date().getTime();
  const condemned = state.releases.filter(({ id, role }) => role === "condemned" && !hasTraffic(state, id));
  const releases = [...condemned, ...dueReleases(state, now, true)].filter(({ adopted }) => !adopted);
  const reports = releases
    .filter((release) => !isKeptOnPurpose(release))
    .map((release) => leftoverOf(release, release.role === "standby" ? "The standby has expired." : undefined));
  const spare = spareIn(state);
  const spent = spare && whySpent(spare, world.config, now);
  const { strays, leftAlone } = await findStrays(reader);
  return {
    planned: [...reports, ...(spare && spent ? [leftoverOf(spare, `The spare ${spent}.`)] : []), ...strays],
    leftAlone,
  };
}
