// Stores the journal as numbered records, which are created and never changed. The head says where the journal ends,
// and some records carry the whole state, so a read costs the same however long the journal has grown.
import type { Clock } from "../contracts/clock.js";
import type { StateConfig } from "../contracts/config.js";
import type { Draft, Journal, Ledger, Position } from "../contracts/journal.js";
import type { Store, WriteOptions } from "../contracts/store.js";
import { StoreIncomplete, StoreMoved } from "./elsewhere.js";
import { encodeHead, HEAD_KEY, readHead, type Arrival, type Head } from "./head.js";
import { damaged, decodeRecord, encodeRecord, recordKey, RECORDS_PREFIX, seqOfKey } from "./record.js";
import type { ReadRecord } from "./record.js";
import { PULUMI_PREFIX } from "./stores/storage.js";
import { writeOnce, writeSurely } from "./write.js";

/** The most records that a reader ever folds. */
const CHECKPOINT_EVERY = 32;

export class StoredJournal<Entry, State> implements Journal<Entry, State> {
  /** The head's version when it was last read or written. Null if there was no head. */
  private headVersion: string | null = null;
  /**
   * After a `state move`, the departure (the record that handed the environment over) may exist only in the old store.
   * It is kept here until the next write copies it into this one.
   */
  private uncopiedDeparture: { key: string; body: string } | null = null;

  constructor(
    private readonly store: Store,
    private readonly clock: Clock,
    private readonly ledger: Ledger<Entry, State>,
    /** Opens the old store of a `state move` into this one. */
    private readonly open?: (state: StateConfig) => Promise<Store>,
  ) {}

  async read(): Promise<Position<State> | null> {
    const head = await this.readHead();
    if (head?.arriving) await this.assertHandedOver(head.seq, head.arriving);
    const hint = head?.seq ?? (await this.searchForEnd());
    if (hint === null) return null;
    const last = await this.findLast(hint);
    const departure = this.ledger.departureOf?.(last.entry);
    if (departure && departure.id !== head?.arriving?.id)
      throw new StoreMoved(this.store.location, departure.to, { id: departure.id, seq: last.seq });
    const earlier = Array.from({ length: last.seq - last.base }, (_, index) => this.require(last.base + index));
    const [first, ...rest] = [...(await Promise.all(earlier)), last];
    if (first.state === undefined) throw damaged(this.store.location, `${recordKey(first.seq)} has no state`);
    const { ledger } = this;
    let state = ledger.upgradeState(first.state, first.entry, first.format);
    for (const { format, entry, seq, at } of rest)
      state = ledger.fold(state, ledger.upgradeEntry(entry, state, format), { seq, at });
    return { seq: last.seq, base: last.base, state };
  }

  async entryAt(seq: number): Promise<Entry> {
    return (await this.require(seq)).entry;
  }

  async append(after: Position<State> | null, entry: Entry): Promise<Position<State> | null> {
    const draft = this.draft(after, entry);
    return (await draft.write()) ? draft.position : null;
  }

  draft(after: Position<State> | null, entry: Entry): Draft<State> {
    const stamp = { seq: (after?.seq ?? 0) + 1, at: this.clock.date().toISOString() };
    const state = this.ledger.fold(after?.state ?? null, entry, stamp);
    const isCheckpoint = !after || this.ledger.isCheckpoint(entry) || stamp.seq - after.base >= CHECKPOINT_EVERY;
    const base = isCheckpoint ? stamp.seq : after.base;
    const body = encodeRecord({
      ...stamp,
      nonce: this.clock.randomId(16),
      base,
      entry,
      ...(isCheckpoint && { state }),
    });
    const write = async (): Promise<boolean> => {
      if (this.uncopiedDeparture)
        await writeSurely(this.store, this.clock, { ...this.uncopiedDeparture, replacing: null });
      this.uncopiedDeparture = null;
      const version = await writeSurely(this.store, this.clock, { key: recordKey(stamp.seq), replacing: null, body });
      if (version === null) return false;
      await this.advanceHead(stamp.seq, { isOptional: !this.ledger.isCheckpoint(entry) });
      return true;
    };
    return { position: { seq: stamp.seq, base, state }, write };
  }

  private async readHead(): Promise<Head | null> {
    const { head, version } = await readHead(this.store);
    this.headVersion = version;
    return head;
  }

  /**
   * Throws unless the old store has handed the environment over. That single record closes the old store and opens this
   * one, so exactly one of the two is usable at any instant.
   */
  private async assertHandedOver(seq: number, arrival: Arrival): Promise<void> {
    const key = recordKey(seq);
    const departureIn = async (store: Store): Promise<string | null> => {
      const body = (await store.read(key))?.body;
      if (body === undefined) return null;
      const { entry } = decodeRecord<Entry>(body, seq, store.location);
      return this.ledger.departureOf?.(entry)?.id === arrival.id ? body : null;
    };
    if ((await departureIn(this.store)) !== null) return;
    const body = await this.open?.(arrival.from)
      .then(departureIn)
      .catch((fault: unknown) => {
        throw new StoreIncomplete(this.store.location, arrival, fault);
      });
    if (!body) throw new StoreIncomplete(this.store.location, arrival);
    this.uncopiedDeparture = { key, body };
  }

  /**
   * Points the head at a new record. The head only makes reads quicker, and shows when the last records have gone
   * missing. So it may lag behind, but it never moves back.
   */
  private async advanceHead(seq: number, options: WriteOptions): Promise<void> {
    const body = encodeHead({ seq });
    const write = (): Promise<string | null> =>
      writeOnce(this.store, { key: HEAD_KEY, replacing: this.headVersion, body, ...options });
    try {
      const version = (await write()) ?? (((await this.readHead())?.seq ?? 0) < seq ? await write() : null);
      // If another process has written a later head, our version of it is stale. That does no harm: our next record
      // will collide, so we never write the head again.
      this.headVersion = version ?? this.headVersion;
    } catch {
      // The record itself is safe, and the next one moves the head.
    }
  }

  private async searchForEnd(): Promise<number | null> {
    // Pulumi's state is listed before the records, because Pulumi writes only after the first record. In the other
    // order, a first deploy that is under way could look like a lost journal.
    const hasPulumiState = (await this.store.list(PULUMI_PREFIX)).length > 0;
    const numbers = (await this.store.list(RECORDS_PREFIX)).map(seqOfKey).filter((seq) => seq !== null);
    if (numbers.length === 0 && (hasPulumiState || this.headVersion !== null)) {
      throw damaged(this.store.location, "its records are gone, although the environment has been deployed to");
    }
    return numbers.at(-1) ?? null;
  }

  private async findLast(hint: number): Promise<ReadRecord<Entry>> {
    let last = await this.require(hint);
    for (;;) {
      const [next, beyond] = await Promise.all([this.find(last.seq + 1), this.find(last.seq + 2)]);
      if (!next && !beyond) return last;
      // If there is a record beyond a gap, either both have just been written and a second read finds the missing one,
      // or a record has been lost.
      last = next ?? (await this.require(last.seq + 1));
    }
  }

  private async find(seq: number): Promise<ReadRecord<Entry> | null> {
    const key = recordKey(seq);
    const stored = this.uncopiedDeparture?.key === key ? this.uncopiedDeparture : await this.store.read(key);
    return stored && decodeRecord(stored.body, seq, this.store.location);
  }

  private async require(seq: number): Promise<ReadRecord<Entry>> {
    const record = await this.find(seq);
    if (!record) throw damaged(this.store.location, `${recordKey(seq)} is missing`);
    return record;
  }
}
