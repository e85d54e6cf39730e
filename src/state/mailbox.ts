// Stores requests to stop a run, as one small object for each run.
import type { Clock } from "../contracts/clock.js";
import type { Mailbox, StopRequest } from "../contracts/lock.js";
import type { Store } from "../contracts/store.js";
import { FIRST_FORMAT } from "./record.js";
import { parseObject, writeSurely } from "./write.js";

const keyOf = (run: string): string => `stop/${run}.json`;

function requestIn(body: string | undefined): StopRequest | null {
  return (parseObject(body ?? "")?.request as StopRequest | undefined) ?? null;
}

export class StoredMailbox implements Mailbox {
  constructor(
    private readonly store: Store,
    private readonly clock: Clock,
  ) {}

  async requestStop(run: string, request: StopRequest): Promise<void> {
    const key = keyOf(run);
    const body = `${JSON.stringify({ format: FIRST_FORMAT, nonce: this.clock.randomId(16), request })}\n`;
    for (;;) {
      const stored = await this.store.read(key);
      // A rollback replaces an abort, because it also cuts the clean-up short.
      const waiting = requestIn(stored?.body)?.command;
      if (waiting === request.command || waiting === "rollback") return;
      if ((await writeSurely(this.store, this.clock, { key, replacing: stored?.version ?? null, body })) !== null)
        return;
    }
  }

  async read(run: string): Promise<StopRequest | null> {
    return requestIn((await this.store.read(keyOf(run)))?.body);
  }
}
