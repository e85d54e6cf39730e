import crypto from "node:crypto";
import { jest } from "@jest/globals";
import { IS_FULL_MATRIX } from "../../support/matrix.js";
import type { Call, Interference, Places as PlacesType } from "./places.js";

// Thousands of keys are derived here, so each gets the least work that scrypt allows, and none leaves virtual time.
jest.unstable_mockModule("node:crypto", () => ({
  ...crypto,
  scrypt: (text, salt, length, _options, done) => done(null, crypto.scryptSync(text, salt, length, { N: 2 })),
}));
const { BUCKET, DISK, LAPTOP, outage, Places } = await import("./places.js");

const PASSPHRASE = "the passphrase of every runner";
const STACKS = "pulumi/.pulumi/stacks/shop";
const CARRIED = /^(sealed|data-keys|diagnostics|stop|pulumi\/\.pulumi\/(meta|stacks))(?!.*attrs$)/;

const setPassphrase = (value: string) => void (process.env.PULUMI_CONFIG_PASSPHRASE = value);
const refusal = (code: string, message = /./) => ({ error: { code, message: expect.stringMatching(message) } });

/** On the laptop, with a key file and a journal. */
async function environment() {
  setPassphrase("");
  const places = new Places();
  await places.run(LAPTOP, (commands) => commands.lock("acquire", { message: "set up" }));
  await places.run(LAPTOP, (commands) => commands.lock("release"));
  const keyring = places.keyring(LAPTOP);
  const keys = [await keyring.passphrase(), await keyring.digest("inputs")];
  places.put(LAPTOP, {
    "sealed/ssh.json": await keyring.seal("the secret"),
    "data-keys/0a": "wrapped",
    "diagnostics/run.json": "output",
    "stop/run.json": "request",
    "pulumi/.pulumi/meta.yaml": "version: 1",
    [`${STACKS}/address.json`]: "first",
    [`${STACKS}/r1.json`]: "first",
    [`${STACKS}/r1.json.attrs`]: "",
    "pulumi/.pulumi/locks/organization/shop/r1/0a.json": "stale",
    "passphrase.bak": keys[0],
  });
  setPassphrase(PASSPHRASE);
  return { places, keys, from: LAPTOP, to: BUCKET };
}

type Start = Awaited<ReturnType<typeof environment>>;

/** In the bucket, where it has gone on since it left the laptop. */
async function movedEnvironment(): Promise<Start> {
  const start = await environment();
  await start.places.move(LAPTOP, BUCKET);
  start.places.objects(BUCKET).delete(`${STACKS}/r1.json`);
  start.places.put(BUCKET, { [`${STACKS}/address.json`]: "second", [`${STACKS}/r2.json`]: "second" });
  return { ...start, from: BUCKET, to: LAPTOP };
}

async function expectMoved(places: PlacesType, { keys, from, to, places: before }: Start) {
  expect(places.contents(to, /^(sealed|data-keys|diagnostics|stop|pulumi)/)).toEqual(before.contents(from, CARRIED));
  expect(places.contents(to)).toMatchObject(places.contents(from, /^journal/));
  expect(places.objects(to).has("passphrase")).toBe(false);
  expect(JSON.stringify(places.contents(BUCKET))).not.toMatch(new RegExp(`${keys[0]}|${PASSPHRASE}`));
  const keyring = places.keyring(to);
  expect([await keyring.passphrase(), await keyring.digest("inputs")]).toEqual(keys);
  expect(await keyring.unseal(places.contents(to)["sealed/ssh.json"])).toBe("the secret");
  expect(await places.freeze(from)).toMatchObject(refusal("store-moved", new RegExp(`to ${to}\\.`)));
  // The new store owes nothing to the old one.
  places.objects(from).clear();
  expect(await places.freeze(to)).toMatchObject({ outcome: "ok" });
}

/** The stores in which a command can write to the environment's journal. One that is still empty has no such journal. */
async function writable(places: PlacesType, ...urls: string[]) {
  const found = [];
  for (const url of urls.filter((one) => Object.keys(places.contents(one, /^(journal|head)/)).length > 0)) {
    const { outcome, error } = await places.clone().freeze(url);
    if (outcome === "ok") found.push(url);
    else expect(error.code).toMatch(/^store-(moved|incomplete)$/);
  }
  return found;
}

function at(index: number, strike: Interference): Interference {
  let count = 0;
  return (call, process) => void (count++ === index && strike(call, process));
}

function when(pattern: RegExp, strike: Interference): Interference {
  let hasStruck = false;
  return (call, process) => {
    if (hasStruck || !call.isDone || !pattern.test(call.name)) return;
    hasStruck = true;
    strike(call, process);
  };
}

const kill: Interference = (_call, process) => void (process.state = "killed");
const pause: Interference = (_call, process) => process.pause(60_000);
const DEPARTURE = /^create \/shop.*000000008\.json/;

describe.each([
  ["from a directory to a bucket", environment],
  ["back to the former store", movedEnvironment],
])("a move %s", (_, prepare) => {
  let start: Start;
  const calls: Call[] = [];
  /** The numbers of the instants, before and after each call, that match. */
  const instants = (matches: (call: Call) => boolean) => calls.flatMap((call, index) => (matches(call) ? [index] : []));

  beforeAll(async () => {
    start = await prepare();
    await start.places.clone().move(start.from, start.to, (call) => void calls.push(call));
  });
  beforeEach(() => setPassphrase(PASSPHRASE));

  async function expectFinishedByEitherConfig(places: PlacesType, index: number) {
    const { from, to } = start;
    const where = { index, ...calls[index] };
    expect({ ...where, stores: await writable(places, from, to) }).toEqual({ ...where, stores: [expect.any(String)] });
    for (const configured of [from, to]) {
      const again = places.clone();
      expect({ ...where, ...(await again.move(configured, to)) }).toMatchObject({ ...where, error: null, store: to });
      await expectMoved(again, start);
    }
  }

  test("takes everything along, is in the history, and is unchanged when repeated", async () => {
    const { from, to } = start;
    const places = start.places.clone();
    expect(await places.move(from, to)).toMatchObject({
      outcome: "ok",
      warnings: [expect.stringContaining(`state: "${to}"`)],
    });
    const after = [places.contents(from), places.contents(to)];
    expect(await places.move(from, to)).toMatchObject({ outcome: "unchanged" });
    expect(await places.move(to, to)).toMatchObject({ outcome: "unchanged", warnings: [] });
    expect([places.contents(from), places.contents(to)]).toEqual(after);
    const { runs } = await places.run(to, (commands) => commands.history());
    expect([runs[0].command, runs.at(-1).reason]).toEqual(["state move", "set up"]);
    await expectMoved(places, start);
  });

  test("that is killed around any write leaves one store that can write, and the same command finishes it", async () => {
    const writes = instants(({ isWrite }) => isWrite);
    expect(writes.length).toBeGreaterThan(30);
    for (const index of writes) {
      const places = start.places.clone();
      expect(await places.move(start.from, start.to, at(index, kill))).toBeUndefined();
      await expectFinishedByEitherConfig(places, index);
    }
  });

  if (prepare === movedEnvironment && !IS_FULL_MATRIX) return;

  test("whose stores fail from any call on does the same", async () => {
    const finished = new Set<number>();
    for (const index of instants(({ isWrite, isDone }) => isWrite || !isDone)) {
      const places = start.places.clone();
      let [count, writes] = [0, 0];
      const result = await places.move(start.from, start.to, ({ isWrite, isDone }) => {
        if (isWrite && isDone) writes++;
        if (count++ >= index) outage();
      });
      expect(result.error.code).toMatch(/^(store-|lease-lost)/);
      // Failures between the same two writes leave the same behind.
      if (!finished.has(writes)) await expectFinishedByEitherConfig(places, index);
      finished.add(writes);
    }
  });

  test("outlasts the loss of any write or of its reply", async () => {
    for (const index of instants(({ name }) => /^(create|swap)/.test(name))) {
      const places = start.places.clone();
      expect(await places.move(start.from, start.to, at(index, outage))).toMatchObject({ outcome: "ok" });
      await expectMoved(places, start);
    }
  });

  test("that is paused past its lease harms nothing that another process has done since", async () => {
    const { from, to } = start;
    for (const index of instants(({ isDone }) => !isDone)) {
      const places = start.places.clone();
      let isPaused = false;
      const interfere = at(index, (...args) => ((isPaused = true), pause(...args)));
      const paused = places.start(from, (commands) => commands.state("move", to), interfere);
      await places.scheduler.runUntil(() => isPaused);
      expect(await places.move(from, to)).toMatchObject({ error: null });
      places.put(to, { [`${STACKS}/address.json`]: "later", [`${STACKS}/r9.json`]: "later" });
      const later = places.contents(to, /^(?!lease|head|queue)/);
      await places.finish(paused);
      expect({ ...calls[index], ...places.contents(to) }).toMatchObject({ ...calls[index], ...later });
      expect(await writable(places, from, to)).toEqual([to]);
    }
  });
});

describe("a move that was cut off", () => {
  test("leaves the old store in use, and later takes along what has happened there since", async () => {
    const start = await environment();
    const { places } = start;
    await places.move(LAPTOP, BUCKET, when(/^create s3.*keyring/, kill));
    expect(await places.freeze(LAPTOP)).toMatchObject({ outcome: "ok" });
    places.objects(LAPTOP).delete(`${STACKS}/r1.json`);
    places.put(LAPTOP, { [`${STACKS}/address.json`]: "changed" });
    expect(await places.freeze(BUCKET)).toMatchObject(refusal("store-incomplete", /\/shop\/\.cutover/));

    const before = places.clone();
    expect(await places.move(BUCKET, BUCKET)).toMatchObject({ outcome: "ok" });
    await expectMoved(places, { ...start, places: before });
  });

  test("does not open its target when the environment goes elsewhere", async () => {
    const { places } = await environment();
    await places.move(LAPTOP, BUCKET, when(/^create s3.*keyring/, kill));
    // As if the second move's record had taken the very number that the first was about to use.
    await places.move(LAPTOP, DISK);
    const head = JSON.parse(places.contents(BUCKET)["head.json"]);
    places.put(BUCKET, { "head.json": JSON.stringify({ ...head, seq: head.seq + 1 }) });

    expect(await writable(places, LAPTOP, BUCKET, DISK)).toEqual([DISK]);
    expect(await places.freeze(BUCKET)).toMatchObject(refusal("store-incomplete"));
    expect(await places.move(LAPTOP, BUCKET)).toMatchObject(refusal("store-moved", /to \/mnt\/state/));
    expect(await places.move(DISK, BUCKET)).toMatchObject({ outcome: "ok" });
  });

  test("just after the handover can be read without a write, and says where to finish it on a runner that lacks the old store", async () => {
    const { places } = await environment();
    expect(await places.move(LAPTOP, BUCKET, when(DEPARTURE, kill))).toBeUndefined();
    const before = places.contents(BUCKET);
    expect(await places.run(BUCKET, (commands) => commands.history())).toMatchObject({ outcome: "ok" });
    expect(places.contents(BUCKET)).toEqual(before);
    expect(await places.clone().move(BUCKET, LAPTOP)).toMatchObject({ outcome: "ok" });

    places.objects(LAPTOP).clear();
    expect((await places.freeze(BUCKET)).error).toMatchObject({
      code: "store-incomplete",
      hint: expect.stringMatching(/state move.*on a machine that has \/shop\/\.cutover/),
    });
  });
});

describe("a move is refused, with nothing changed,", () => {
  async function expectRefused(places: PlacesType, expected: object, url = BUCKET, options = {}) {
    const writes = [];
    const note: Interference = ({ name, isWrite }) => void (isWrite && writes.push(name));
    const result = await places.run(LAPTOP, (commands) => commands.state("move", url, options), note);
    expect([result, writes]).toMatchObject([{ outcome: "invalid", ...expected }, []]);
  }

  test("to a store with another environment's journal", async () => {
    const { places } = await environment();
    await places.freeze(BUCKET);
    await expectRefused(places, refusal("store-occupied", /another environment's journal/));
  });

  test.each([[[BUCKET]], [[BUCKET, LAPTOP]]])(
    "to a copy that has gone its own way (written since: %s)",
    async (used) => {
      const { places } = await environment();
      places.put(BUCKET, places.contents(LAPTOP));
      for (const url of used) await places.freeze(url);
      await expectRefused(places, refusal("store-occupied"));
    },
  );

  test("to a store with Pulumi's state and no journal", async () => {
    const { places } = await environment();
    places.put(BUCKET, { [`${STACKS}/theirs.json`]: "{}" });
    await expectRefused(places, refusal("store-occupied", /Pulumi's state/));
  });

  test("from a key file to a bucket without a passphrase", async () => {
    const { places } = await environment();
    setPassphrase("");
    await expectRefused(places, refusal("passphrase-missing", /must not enter a bucket/));
  });

  test("with a key file that is not the environment's", async () => {
    const { places } = await environment();
    places.put(LAPTOP, { passphrase: "another environment's" });
    await expectRefused(places, refusal("passphrase-wrong"));
  });

  test("with a stack whose state is compressed", async () => {
    const { places } = await environment();
    places.put(LAPTOP, { [`${STACKS}/r1.json.gz`]: "" });
    await expectRefused(places, refusal("store-compressed", /r1\.json\.gz/));
  });

  test.each([BUCKET, LAPTOP])("where nothing was ever deployed (to %s)", (url) =>
    expectRefused(new Places(), refusal("nothing-to-move"), url),
  );

  test.each([
    ["gs://bucket", {}, /must be "s3:/],
    [" ", {}, /must be "s3:/],
    ["s3://deploys/c++", {}, /prefix/],
    ["s3://deploys/my%20state", {}, /prefix/],
    [DISK, { region: "nyc3" }, /not for a directory/],
    [BUCKET, { endpoint: "nyc3.example.com" }, /http or https URL/],
    [BUCKET, { endpoint: "https://key:secret@example.com" }, /no user or password/],
    [BUCKET, { region: "" }, /--region/],
  ])("to %j with %j", async (url, options, message) =>
    expectRefused((await environment()).places, refusal("usage", message), url, options),
  );
});

test.each([LAPTOP, BUCKET])("a move is locked out by a command that holds the lock of %s", async (url) => {
  const { places } = await environment();
  const holding = when(/^(create|swap) .*lease\.json/, () => (isHeld = true));
  let isHeld = false;
  // It keeps the lease for as long as it cannot read the journal.
  places.start(
    url,
    (commands) => commands.lock("acquire", { message: "a sale" }),
    (call, process) => {
      holding(call, process);
      return isHeld && /^read .*head\.json/.test(call.name) && !call.isDone ? process.sleep(60_000) : undefined;
    },
  );
  await places.scheduler.runUntil(() => isHeld);
  expect(await places.move(LAPTOP, BUCKET)).toMatchObject({ outcome: "locked" });
  expect(places.contents(BUCKET, /^(?!lease)/)).toEqual({});
});

test("two of the same move at once both succeed", async () => {
  const start = await environment();
  const places = start.places.clone();
  const both = [1, 2].map(() => places.start(LAPTOP, (commands) => commands.state("move", BUCKET, { lockWait: "1m" })));
  for (const process of both) expect(await places.finish(process)).toMatchObject({ error: null });
  await expectMoved(places, start);
});

test("a move finds the default store where the config already has the bucket, and only the flags its endpoint", async () => {
  const { places } = await environment();
  const moved = await places.run(BUCKET, (commands) => commands.state("move", BUCKET, { endpoint: "https://e" }));
  expect([moved.outcome, await writable(places, LAPTOP, BUCKET)]).toEqual(["ok", [BUCKET]]);
});

test("a move to another name of the same store changes nothing", async () => {
  const { places } = await environment();
  places.link(DISK, LAPTOP);
  const keys = places.contents(LAPTOP, /^(keyring|passphrase|pulumi)/);
  expect(await places.move(LAPTOP, DISK)).toMatchObject({ outcome: "unchanged" });
  expect([places.contents(LAPTOP), await writable(places, LAPTOP)]).toMatchObject([keys, [LAPTOP]]);
});

test("a bucket that was copied by hand points to the move, which takes the key file out of it", async () => {
  const start = await environment();
  const places = start.places.clone();
  places.put(BUCKET, places.contents(LAPTOP, /^(?!passphrase\.bak)/));
  const hint = expect.stringContaining("cutover state move");
  await expect(places.keyring(BUCKET).passphrase()).rejects.toMatchObject({ code: "passphrase-wrong", hint });
  setPassphrase("");
  await expect(places.keyring(BUCKET).passphrase()).rejects.toMatchObject({ code: "passphrase-missing", hint });
  await expect(new Places().keyring(BUCKET).passphrase()).rejects.toMatchObject({ code: "passphrase-missing", hint });

  setPassphrase(PASSPHRASE);
  expect(await places.move(BUCKET, BUCKET)).toMatchObject({ outcome: "ok" });
  await expectMoved(places, start);
});

test("after a move only the new passphrase opens the store, and what is sealed there opens after the next move", async () => {
  const { places, keys } = await movedEnvironment();
  const sealed = await places.keyring(BUCKET).seal("later");
  setPassphrase(keys[0]);
  await expect(places.keyring(BUCKET).passphrase()).rejects.toMatchObject({ code: "passphrase-wrong" });
  expect(await places.move(BUCKET, BUCKET)).toMatchObject(refusal("passphrase-wrong"));

  setPassphrase(PASSPHRASE);
  await places.move(BUCKET, DISK);
  expect(await places.keyring(DISK).unseal(sealed)).toBe("later");
});

test("between directories, the key file goes along unless a passphrase is set", async () => {
  const { places, keys } = await environment();
  setPassphrase("");
  expect(await places.move(LAPTOP, DISK)).toMatchObject({ outcome: "ok" });
  expect([places.contents(DISK).passphrase, await places.keyring(DISK).digest("inputs")]).toEqual([
    `${keys[0]}\n`,
    keys[1],
  ]);
});
