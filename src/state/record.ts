// Encodes and decodes one journal record. docs/stored-format.md describes the format.
import { CutoverError } from "../contracts/errors.js";
import type { Stamp } from "../contracts/journal.js";
import { sha256 } from "../system/sha256.js";
import { parseObject } from "./write.js";

/** The format that this version of cutover writes. It can read every earlier format. */
export const FORMAT = 3;

/**
 * The lease, the queue and requests to stop stay in this format, which every version of cutover reads. So different
 * versions can still lock each other out, and stop each other.
 */
export const FIRST_FORMAT = 1;

export const RECORDS_PREFIX = "journal/";

export interface JournalRecord<Entry, State> extends Stamp {
  nonce: string;
  /** The number of the newest record that has a `state`, which may be this record. */
  base: number;
  entry: Entry;
  state?: State;
}

/** A record as it was read. If it has an earlier format, its state still has to be upgraded. */
export type ReadRecord<Entry> = JournalRecord<Entry, unknown> & { format: number };

/** Each folder holds a thousand records, so that no folder grows without bound. */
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

/** Throws if a stored object has a newer format than this version of cutover can read. */
export function assertKnownFormat(stored: Record<string, unknown> | null, location: string, key: string): void {
  if (typeof stored?.format !== "number" || stored.format <= FORMAT) return;
  const message = `${key} in ${location} has format ${stored.format}, but this cutover reads only up to format ${FORMAT}.`;
  throw new CutoverError("newer-format", `${message} Nothing was changed.`, {
    hint: "Upgrade cutover on this runner to the release that wrote it.",
  });
}

/** The record's fields are not validated one by one. A correct checksum shows that cutover wrote them. */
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
