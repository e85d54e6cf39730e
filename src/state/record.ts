// One journal record as it is stored. docs/stored-format.md describes the format.
import { CutoverError } from "../contracts/errors.js";
import type { Stamp } from "../contracts/journal.js";
import { sha256 } from "../system/sha256.js";
import { parseObject } from "./write.js";

/** What this release writes. It reads every earlier one. */
export const FORMAT = 3;

/** The lease, its queue and requests to stop are written as every release reads them, so that all exclude and can stop each other. */
export const FIRST_FORMAT = 1;

export const RECORDS_PREFIX = "journal/";

export interface JournalRecord<Entry, State> extends Stamp {
  nonce: string;
  /** The newest record, up to this one, that has a `state`. */
  base: number;
  entry: Entry;
  state?: State;
}

/** A record as it was read. In the first format, its state has yet to be upgraded. */
export type ReadRecord<Entry> = JournalRecord<Entry, unknown> & { format: number };

/** A thousand to a folder, so that no folder grows without bound. */
export function recordKey(seq: number): string {
  const digits = String(seq).padStart(9, "0");
  return `${RECORDS_PREFIX}${digits.slice(0, 6)}/${digits}.json`;
}

export function seqOfKey(key: string): number | null {
  const seq = Number(/(\d{9})\.json$/.exec(key)?.[1]);
  return key === recordKey(seq) ? seq : null;
}

function checksum(record: unknown): string {
  return sha256(JSON.stringify(record));
}

export function encodeRecord<Entry, State>(record: JournalRecord<Entry, State>): string {
  return `${JSON.stringify({ format: FORMAT, sha256: checksum(record), record })}\n`;
}

export function damaged(location: string, fault: string): CutoverError {
  return new CutoverError("journal-damaged", `The journal in ${location} is damaged: ${fault}. Nothing was changed.`, {
    hint: "Restore it from a backup. Or point `state` at a new, empty place and run `cutover adopt`, which keeps what is serving.",
  });
}

/** Throws if something in the store was written in a format that this release does not know. */
export function assertKnownFormat(stored: Record<string, unknown> | null, location: string, key: string): void {
  if (typeof stored?.format !== "number" || stored.format <= FORMAT) return;
  const message = `${key} in ${location} has format ${stored.format}, but this cutover reads only up to format ${FORMAT}.`;
  throw new CutoverError("newer-format", `${message} Nothing was changed.`, {
    hint: "Upgrade cutover on this runner to the release that wrote it.",
  });
}

/** The checksum vouches for the record's shape, since only cutover computes it. */
export function decodeRecord<Entry>(body: string, seq: number, location: string): ReadRecord<Entry> {
  const key = recordKey(seq);
  const stored = parseObject(body);
  assertKnownFormat(stored, location, key);
  const format = Number(stored?.format);
  if (!(format >= FIRST_FORMAT) || !stored?.record) throw damaged(location, `${key} is not a journal record`);
  if (stored.sha256 !== checksum(stored.record)) throw damaged(location, `${key} fails its checksum`);
  const record = stored.record as JournalRecord<Entry, unknown>;
  if (record.seq !== seq) throw damaged(location, `${key} holds record ${record.seq}`);
  return { ...record, format };
}
