// Lengthens a real journal by repeating its last replacement, through the product's own fold and record code.
import type { Store } from "../../src/contracts/store.js";
import type { Entry } from "../../src/rollout/model/entries.js";
import { ledger } from "../../src/rollout/model/ledger.js";
import { StoredJournal } from "../../src/state/journal.js";
import { systemClock } from "../../src/system/clock.js";

/** `release` counts from 1. */
export type RecordSink = (record: { key: string; body: string; release: number; entry: Entry }) => void;

/**
 * `store` holds a first deploy and one replacement. `sink` gets the records of `releases` releases that take their place,
 * and the head's text is returned. The last release keeps the real one's id, so its machine and stack still fit.
 */
export async function lengthen(store: Store, releases: number, sink: RecordSink): Promise<string> {
  const real = new StoredJournal(store, systemClock, ledger);
  const { seq: count } = (await real.read())!;
  const entries = await Promise.all(Array.from({ length: count }, (_, index) => real.entryAt(index + 1)));
  const split = entries.findIndex(({ type }) => type === "finished") + 1;
  const [blue, green] = entries.flatMap((entry) => (entry.type === "green-intended" ? [entry.release] : []));
  const template = JSON.stringify(entries.slice(split));
  const idOf = (release: number) => (release === 1 ? blue : release === releases ? green : `r${release}-000000`);

  function entriesOf(release: number): Entry[] {
    if (release === 1) return entries.slice(0, split);
    const text = template.replaceAll(green, idOf(release)).replaceAll(blue, idOf(release - 1));
    return JSON.parse(release === releases ? text : text.replaceAll('"v2"', `"old-${release}"`));
  }

  let written = { key: "", body: "" };
  let head = "";
  async function write(key: string, body: string): Promise<string> {
    if (key === "head.json") head = body;
    else written = { key, body };
    return "written";
  }
  const copy = new StoredJournal(
    { ...store, create: write, swap: (key, _, body) => write(key, body) },
    systemClock,
    ledger,
  );
  let position = null;
  for (let release = 1; release <= releases; release++) {
    for (const entry of entriesOf(release)) {
      if (entry.type === "finished") entry.previous = position.state.lastReport;
      position = await copy.append(position, entry);
      sink({ ...written, release, entry });
    }
  }
  if (position.state.releaseCount !== releases || position.state.releases.length !== 1)
    throw new Error(`The journal does not fold to ${releases} releases with one of them left.`);
  return head;
}
