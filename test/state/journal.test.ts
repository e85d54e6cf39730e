import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { StoredJournal } from "../../src/state/journal.js";
import { ledger } from "../../src/rollout/model/ledger.js";
import { recordKey } from "../../src/state/record.js";
import { openStore } from "../../src/state/stores/open.js";
import { systemClock } from "../../src/system/clock.js";

/** The state is the sum of the entries. */
const sums = {
  fold: (sum, entry) => (sum ?? 0) + entry,
  isCheckpoint: () => false,
  upgradeState: (sum, _, format) => (format === 1 ? sum * 1000 : sum),
  upgradeEntry: (entry, _, format) => (format === 1 ? entry * 10 : entry),
};

let root, store;
const file = (key: string) => join(root, "shop/production", key);
const journal = (on = store) => new StoredJournal(on, systemClock, sums);

async function write(count: number) {
  const writer = journal();
  let end = await writer.read();
  for (let index = 0; index < count; index++) end = await writer.append(end, 1);
  return end;
}

beforeEach(async () => {
  root = mkdtempSync(join(tmpdir(), "cutover-journal-"));
  ({ store } = await openStore({
    state: { kind: "directory", path: root },
    app: "shop",
    environment: "production",
    pulumi: {},
  }));
});
afterEach(() => rmSync(root, { recursive: true }));

test("a reader gets the state that the writer had, across checkpoints", async () => {
  expect(await journal().read()).toBeNull();
  const end = await write(70);

  expect([await journal().read(), end.state]).toEqual([end, 70]);
});

test("of two writers after the same record, the second collides", async () => {
  const end = await write(3);

  expect([(await journal().append(end, 10)).state, await journal().append(end, 20)]).toEqual([13, null]);
});

test("a write whose reply was lost is recognised as its own", async () => {
  let isFirst = true;
  const lossy = Object.create(store);
  lossy.create = async (key, body) => {
    const version = await store.create(key, body);
    if (!isFirst) return version;
    isFirst = false;
    throw new Error("timed out");
  };

  expect((await journal(lossy).append(null, 5)).state).toBe(5);
});

test.each([
  ["lags", () => writeFileSync(file("head.json"), '{"format":1,"seq":2}')],
  ["is missing", () => rmSync(file("head.json"))],
  ["is garbage", () => writeFileSync(file("head.json"), "\0\0")],
])("a head that %s loses nothing, and the next record mends it", async (_, damage) => {
  await write(5);
  damage();

  expect((await write(1)).state).toBe(6);
  expect(JSON.parse(readFileSync(file("head.json"), "utf8")).seq).toBe(6);
});

const edit = (seq: number, change) =>
  writeFileSync(file(recordKey(seq)), change(readFileSync(file(recordKey(seq)), "utf8")));

test.each([
  [
    "an edited record",
    () => edit(4, (text) => text.replace('"entry":1', '"entry":2')),
    /000000004.json fails its checksum/,
  ],
  ["a truncated record", () => edit(5, (text) => text.slice(0, 40)), /000000005.json is not a journal record/],
  ["an empty record", () => edit(5, () => ""), /not a journal record/],
  ["a record in another's place", () => edit(4, () => readFileSync(file(recordKey(3)), "utf8")), /holds record 3/],
  ["a missing record", () => rmSync(file(recordKey(3))), /000000003.json is missing/],
  ["a missing last record", () => rmSync(file(recordKey(5))), /000000005.json is missing/],
  ["missing records", () => rmSync(file("journal"), { recursive: true }), /is missing/],
  [
    "a newer format",
    () => edit(5, (text) => text.replace('"format":3', '"format":4')),
    /has format 4, but this cutover reads only up to format 3/,
  ],
])("%s is an error that names it, and gives a way out", async (_, damage, message) => {
  await write(5);
  damage();

  await expect(journal().read()).rejects.toMatchObject({
    message: expect.stringMatching(message),
    hint: expect.any(String),
  });
});

test("a gap after a head that lags is noticed", async () => {
  await write(5);
  writeFileSync(file("head.json"), '{"format":1,"seq":3}');
  rmSync(file(recordKey(4)));

  await expect(journal().read()).rejects.toThrow(/000000004.json is missing/);
});

test("Pulumi's state without any journal is not an empty environment", async () => {
  await store.create("pulumi/.pulumi/stacks/shop/address.json", "{}");

  await expect(journal().read()).rejects.toMatchObject({ code: "journal-damaged" });
});

test("records of format 1 are read, with their state and entries upgraded, and reading them writes nothing", async () => {
  await write(3);
  for (const seq of [1, 2, 3]) edit(seq, (text) => text.replace('"format":3', '"format":1'));
  writeFileSync(file("head.json"), '{"format":1,"seq":3}');

  expect((await journal().read()).state).toBe(1020);
  expect(readFileSync(file("head.json"), "utf8")).toBe('{"format":1,"seq":3}');
  expect([(await write(1)).state, (await journal().read()).state]).toEqual([1021, 1021]);
  expect(JSON.parse(readFileSync(file("head.json"), "utf8"))).toEqual({ format: 3, seq: 4 });
});

test("records of format 2 are read as they are, also between those of formats 1 and 3", async () => {
  await write(4);
  for (const seq of [1, 2, 3]) edit(seq, (text) => text.replace('"format":3', '"format":2'));
  expect((await journal().read()).state).toBe(4);

  edit(1, (text) => text.replace('"format":2', '"format":1'));
  expect((await journal().read()).state).toBe(1003);
});

test("an entry of a kind that this release does not know is refused, and not passed over", async () => {
  const newer = new StoredJournal(store, systemClock, {
    ...ledger,
    fold: (state, ...rest) => state ?? ledger.fold(null, ...rest),
  });
  await newer.append(await newer.append(null, { type: "opened", environmentId: "1f3a" }), { type: "split-sent" });

  await expect(new StoredJournal(store, systemClock, ledger).read()).rejects.toMatchObject({ code: "newer-format" });
});
