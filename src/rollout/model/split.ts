// How the traffic is divided among releases. With a floating IP, one release has 100%.

/** For each release that has traffic, by id, its share in percent. Empty while the address is unassigned. */
export type Split = Record<string, number>;

export function allOn(release: string | null | undefined): Split {
  return release ? { [release]: 100 } : {};
}

/** The release that has all the traffic, if one has. */
export function holderIn(split: Split): string | null {
  return Object.keys(split).find((release) => split[release] === 100) ?? null;
}

/** The largest share first. Of two equal ones, the older release's. */
export function bySize(split: Split): [release: string, percent: number][] {
  const numberOf = (id: string): number => parseInt(id.slice(1));
  return Object.entries(split).sort(([one, a], [other, b]) => b - a || numberOf(one) - numberOf(other));
}

export function isUnassigned(split: Split): boolean {
  return Object.keys(split).length === 0;
}

/**
 * Whether each release's share is at most what one of `limits` gives it. A router that is half-way from one of those
 * splits to another passes this test.
 */
export function isWithin(split: Split, ...limits: Split[]): boolean {
  return Object.entries(split).every(([release, share]) => limits.some((limit) => share <= (limit[release] ?? 0)));
}

export function isSameSplit(one: Split, other: Split): boolean {
  return isWithin(one, other) && isWithin(other, one);
}
