// Stores the texts that are kept beside the journal. Unlike its records, they can be replaced and deleted.
import type { Clock } from "../contracts/clock.js";
import type { Archive, Shelf, Store } from "../contracts/store.js";
import { FORMAT } from "./record.js";
import { parseObject, writeSurely } from "./write.js";

const keyOf = (shelf: Shelf, name: string): string => `${shelf}/${name}.json`;

export class StoredArchive implements Archive {
  constructor(
    private readonly store: Store,
    private readonly clock: Clock,
  ) {}

  async read(shelf: Shelf, name: string): Promise<string | null> {
    const text = parseObject((await this.store.read(keyOf(shelf, name)))?.body ?? "")?.text;
    return typeof text === "string" ? text : null;
  }

  async write(shelf: Shelf, name: string, text: string): Promise<void> {
    const key = keyOf(shelf, name);
    const body = `${JSON.stringify({ format: FORMAT, nonce: this.clock.randomId(16), text })}\n`;
    let replacing: string | null = null;
    while ((await writeSurely(this.store, this.clock, { key, replacing, body })) === null)
      replacing = (await this.store.read(key))?.version ?? null;
  }

  async names(shelf: Shelf): Promise<string[]> {
    const keys = await this.store.list(`${shelf}/`);
    return keys.flatMap((key) => /^[^/]+\/([^/]+)\.json$/.exec(key)?.[1] ?? []);
  }

  remove(shelf: Shelf, name: string): Promise<void> {
    return this.store.remove(keyOf(shelf, name));
  }
}
