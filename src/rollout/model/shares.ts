// The splits that a balancer can make between two releases.
import type { Machine, Pool, RouterAbilities } from "../../contracts/platform.js";
import { poolName, releaseOf } from "./queries.js";
import { isSameSplit, type Split } from "./split.js";
import type { Release, State } from "./state.js";

/** For each release, by id, the machines that are to serve. */
export type Members = Record<string, Machine[]>;

export function isBalancer({ can }: { can: RouterAbilities }): boolean {
  return can.weights !== "none";
}

export function poolOf(state: State, release: Release): Pool {
  return { release: release.id, name: poolName(state, release), machines: release.machines };
}

/** The split that results when every machine gets an equal share, rounded to a hundredth of a percent. */
export function splitOfMembers(members: Record<string, unknown[]>): Split {
  const total = Object.values(members).flat().length;
  const shareOf = ({ length }: unknown[]): number => Math.round((10_000 * length) / total) / 100;
  return Object.fromEntries(Object.entries(members).map(([id, machines]) => [id, shareOf(machines)]));
}

/**
 * The sets of machines that may serve together. Green's machines join one by one, and only then do blue's leave, so one
 * release always serves with all of its machines.
 */
function mixesOf(blue: Release, green: Release): Members[] {
  const firstFew = ({ machines }: Release): Machine[][] => machines.map((_, index) => machines.slice(0, index + 1));
  return [
    ...firstFew(green).map((few) => ({ [blue.id]: blue.machines, [green.id]: few })),
    ...firstFew(blue).map((few) => ({ [blue.id]: few, [green.id]: green.machines })),
  ];
}

/**
 * The split nearest to giving green `weight` percent that the router can make. In a tie, green gets the smaller share.
 */
export function splitAt({ weights }: RouterAbilities, blue: Release, green: Release, weight: number): Split {
  const exact = { [blue.id]: 100 - weight, [green.id]: weight };
  if (weights !== "machines") return exact;
  const shareIn = (split: Split): number => split[green.id] ?? 0;
  const distance = (split: Split): number => Math.abs(shareIn(split) - weight);
  const splits = mixesOf(blue, green).map(splitOfMembers);
  return splits.sort((a, b) => distance(a) - distance(b) || shareIn(a) - shareIn(b))[0] ?? exact;
}

/**
 * The reverse of `splitOfMembers`: which machines make up this split. Undefined for a split that cutover would not
 * make.
 */
export function membersFor(state: State, split: Split): Members | undefined {
  const [one, other] = Object.keys(split).map((id) => releaseOf(state, id));
  if (!one || !other) return one && { [one.id]: one.machines };
  return mixesOf(one, other).find((members) => isSameSplit(splitOfMembers(members), split));
}
