// Searches a text for many strings in one pass, with Rabin and Karp's rolling hash. Strings can be added between
// searches, and a string of a megabyte takes no more room in the index than a short one. An automaton, such as Aho and
// Corasick's, offers neither.

const { imul } = Math;

const BASE = 0x01000193;
/** A string is looked up by its anchor, which is this many characters from its start. */
const ANCHOR = 4;
const FILTER_BITS = 18;

/** Returns the hash of each prefix of the text. The hash of any substring can be computed from two of them. */
function runningHashes(text: string): Int32Array {
  const hashes = new Int32Array(text.length + 1);
  for (let at = 0, hash = 0; at < text.length; at++)
    hashes[at + 1] = hash = (imul(hash, BASE) + text.charCodeAt(at)) | 0;
  return hashes;
}

function hashOf(text: string): number {
  let hash = 0;
  for (let at = 0; at < text.length; at++) hash = (imul(hash, BASE) + text.charCodeAt(at)) | 0;
  return hash;
}

/** What a hash is multiplied by when `length` characters follow. */
function factorFor(length: number): number {
  let factor = 1;
  for (let left = length, square = BASE; left > 0; left >>= 1, square = imul(square, square))
    if (left & 1) factor = imul(factor, square);
  return factor;
}

function slotOf(hash: number, bits: number): number {
  return imul(hash, 0x9e3779b1) >>> (32 - bits);
}

/**
 * Slides a window of `width` characters over the text. It calls `visit` for each window whose hash is in the filter,
 * and stops if `visit` returns true.
 */
function slide(text: string, width: number, filter: Uint8Array, visit: (hash: number, at: number) => unknown): void {
  const [factor, bits] = [factorFor(width), Math.log2(filter.length)];
  for (let end = 0, hash = 0; end < text.length; end++) {
    const leaving = end < width ? 0 : imul(text.charCodeAt(end - width), factor);
    hash = (imul(hash, BASE) + text.charCodeAt(end) - leaving) | 0;
    if (end + 1 >= width && filter[slotOf(hash, bits)] && visit(hash, end + 1 - width) === true) return;
  }
}

/** The strings whose anchors have the same hash. */
interface Group<Entry> {
  byLength: Map<number, { factor: number; byHash: Map<number, Entry[]> }>;
  entries: Entry[];
  isSorted: boolean;
}

export class StringIndex<Entry extends { text: string }> {
  readonly #groups = new Map<number, Group<Entry>>();
  #filter = new Uint8Array(0);
  /** The strings that are shorter than an anchor. */
  readonly #short = new Map<string, Entry>();
  /** For each prefix that is shorter than an anchor, one string that starts with it. */
  readonly #starts = new Map<string, Entry>();
  #longest = 0;

  get isEmpty(): boolean {
    return this.#longest === 0;
  }

  /** Adds the entry and returns it. If the index already has an entry with the same text, returns that one instead. */
  add(entry: Entry): Entry {
    const { text } = entry;
    this.#longest = Math.max(this.#longest, text.length);
    if (text.length < ANCHOR) return obtain(this.#short, text, () => entry);
    const anchor = hashOf(text.slice(0, ANCHOR));
    if (this.#filter.length === 0) this.#filter = new Uint8Array(2 ** FILTER_BITS);
    this.#filter[slotOf(anchor, FILTER_BITS)] = 1;
    const group = obtain(this.#groups, anchor, () => ({ byLength: new Map(), entries: [], isSorted: true }));
    const { byHash } = obtain(group.byLength, text.length, () => ({
      factor: factorFor(text.length),
      byHash: new Map(),
    }));
    const alike = obtain(byHash, hashOf(text), (): Entry[] => []);
    const known = alike.find((one) => one.text === text);
    if (known) return known;
    alike.push(entry);
    group.entries.push(entry);
    group.isSorted = false;
    for (let length = 1; length < ANCHOR; length++) this.#starts.set(text.slice(0, length), entry);
    return entry;
  }

  /** Reports the matches of each string from left to right. Two matches of the same string never overlap. */
  search(text: string, found: (entry: Entry, at: number) => void): void {
    let ends: Map<Entry, number> | undefined;
    this.candidates(text, (entry, at) => {
      if (at < (ends?.get(entry) ?? 0) || !text.startsWith(entry.text, at)) return;
      (ends ??= new Map()).set(entry, at + entry.text.length);
      found(entry, at);
    });
  }

  /**
   * Like `search`, but it compares only hashes and includes overlapping matches. Very rarely, it reports a place where
   * the string is not.
   */
  candidates(text: string, found: (entry: Entry, at: number) => void): void {
    for (const [short, entry] of this.#short)
      for (let at = text.indexOf(short); at !== -1; at = text.indexOf(short, at + 1)) found(entry, at);
    if (this.#groups.size === 0) return;
    let hashes: Int32Array | undefined;
    slide(text, ANCHOR, this.#filter, (anchor, at) => {
      for (const [length, { factor, byHash }] of this.#groups.get(anchor)?.byLength ?? []) {
        if (at + length > text.length) continue;
        hashes ??= runningHashes(text);
        const hash = ((hashes[at + length] ?? 0) - imul(hashes[at] ?? 0, factor)) | 0;
        for (const entry of byHash.get(hash) ?? []) found(entry, at);
      }
    });
  }

  /** Finds the longest suffix of the text that is the start of one of the strings. */
  begunAtEnd(text: string): { entry: Entry; at: number } | undefined {
    if (this.#groups.size === 0) return undefined;
    const offset = Math.max(0, text.length - this.#longest);
    let begun: { entry: Entry; at: number } | undefined;
    slide(text.slice(offset), ANCHOR, this.#filter, (anchor, at) => {
      const group = this.#groups.get(anchor);
      const entry = group && startingWith(group, text.slice(offset + at));
      if (entry) begun = { entry, at: offset + at };
      return entry !== undefined;
    });
    for (let at = Math.max(0, text.length - ANCHOR + 1); !begun && at < text.length; at++) {
      const entry = this.#starts.get(text.slice(at));
      if (entry) begun = { entry, at };
    }
    return begun;
  }
}

function startingWith<Entry extends { text: string }>(group: Group<Entry>, start: string): Entry | undefined {
  const { entries } = group;
  if (!group.isSorted) entries.sort((a, b) => (a.text < b.text ? -1 : 1));
  group.isSorted = true;
  let [low, high] = [0, entries.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if ((entries[middle]?.text ?? "") < start) low = middle + 1;
    else high = middle;
  }
  return entries[low]?.text.startsWith(start) ? entries[low] : undefined;
}

function obtain<Key, Value>(map: Map<Key, Value>, key: Key, make: () => NoInfer<Value>): Value {
  let value = map.get(key);
  if (value === undefined) map.set(key, (value = make()));
  return value;
}

/** A piece is looked up by a sample of this width. A string is sampled at every STRIDE characters. */
const SAMPLE = 8;
const STRIDE = 5;
/** The shortest piece that always contains a whole sample. */
const SHORTEST_PIECE = SAMPLE + STRIDE - 1;

/** Finds any piece of its strings that has SHORTEST_PIECE characters or more. */
export class PieceIndex {
  /** For each sample's hash, the string and the position where it was first seen. */
  readonly #samples = new Map<number, { whole: string; at: number }>();
  #filter = new Uint8Array(0);

  add(whole: string): void {
    if (this.#filter.length === 0) this.#filter = new Uint8Array(2 ** (FILTER_BITS + 2));
    for (let at = 0; at + SAMPLE <= whole.length; at += STRIDE) {
      const hash = hashOf(whole.slice(at, at + SAMPLE));
      this.#filter[slotOf(hash, FILTER_BITS + 2)] = 1;
      if (!this.#samples.has(hash)) this.#samples.set(hash, { whole, at });
    }
  }

  search(text: string, found: (start: number, end: number, whole: string) => void): void {
    if (this.#samples.size === 0) return;
    let done = 0;
    slide(text, SAMPLE, this.#filter, (hash, at) => {
      const sample = at + SAMPLE > done && this.#samples.get(hash);
      if (!sample) return;
      const agrees = (place: number): boolean =>
        text.charCodeAt(place) === sample.whole.charCodeAt(place - at + sample.at);
      let [start, end] = [at, at];
      while (agrees(end)) end++;
      while (start > done - SHORTEST_PIECE && agrees(start - 1)) start--;
      if (end - start < SHORTEST_PIECE) return;
      found(start, end, sample.whole);
      done = end;
    });
  }
}
