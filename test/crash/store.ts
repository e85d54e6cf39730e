// A project's directory store, as seen from outside.
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { recordKey, RECORDS_PREFIX, seqOfKey } from "../../src/state/record.js";
import { filesUnder, type Project } from "../support/project.js";

export function storeOf(project: Project, state = ".cutover") {
  const path = (key: string) => project.path(join(state, "shop/test", key));
  const json = (key: string) => JSON.parse(readFileSync(path(key), "utf8"));

  function lastSeq(): number {
    const last = (key: string) => (existsSync(path(key)) ? readdirSync(path(key)).sort() : []);
    const keys = last(RECORDS_PREFIX).flatMap((folder) =>
      last(RECORDS_PREFIX + folder).map((name) => `${RECORDS_PREFIX}${folder}/${name}`),
    );
    return seqOfKey(keys.at(-1) ?? "") ?? 0;
  }

  const entryAt = (seq: number) => json(recordKey(seq)).record.entry;
  const entriesAfter = (seq: number) => Array.from({ length: lastSeq() - seq }, (_, index) => entryAt(seq + 1 + index));
  return {
    path,
    lastSeq,
    typeAt: (seq: number): string => entryAt(seq).type,
    entriesAfter,
    /** The types of the records after that one. */
    typesAfter: (seq: number) => entriesAfter(seq).map(({ type }): string => type),
    stackLocks: () => filesUnder(path("pulumi/.pulumi/locks")).filter((file) => file.endsWith(".json")),
    /** Null while the lease is free. */
    leaseOwner: () => json("lease.json").claim?.owner ?? null,
  };
}
