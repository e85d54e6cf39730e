import { randomUUID } from "node:crypto";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import type { StateConfig } from "../../../src/contracts/config.js";
import { useMinio } from "../../support/minio.js";
import { scratchFolder } from "../../support/scratch.js";
import { describeWith } from "../../support/tools.js";
import { open } from "./open.js";

const AWKWARD = "dépôt #1 100%25 a+b&c";

function storeContract(newState: () => StateConfig) {
  const newStore = async () => (await open(newState())).store;

  test("a key is created once, and reads back exactly as written", async () => {
    const store = await newStore();
    const body = "\uFEFFé 🚀\r\n\0";
    expect(await store.read("journal/1")).toBeNull();
    const version = await store.create("journal/1", body);
    expect(await store.create("journal/1", "other")).toBeNull();
    expect(await store.read("journal/1")).toEqual({ body, version });
  });

  test("an empty object is not a missing one", async () => {
    const store = await newStore();
    const version = await store.create("empty", "");
    expect(await store.read("empty")).toEqual({ body: "", version });
  });

  test("a swap succeeds only from the present version", async () => {
    const store = await newStore();
    const first = await store.create("lease", "1");
    const second = await store.swap("lease", first, "2");
    expect(await store.swap("lease", first, "3")).toBeNull();
    expect(await store.read("lease")).toEqual({ body: "2", version: second });
  });

  test("a swap does not bring back a key that is gone", async () => {
    const store = await newStore();
    const version = await store.create("lease", "1");
    await store.remove("lease");
    await store.remove("lease");
    expect(await store.swap("lease", version, "2")).toBeNull();
    expect(await store.read("lease")).toBeNull();
  });

  test("of ten writers at once, exactly one creates and exactly one swaps", async () => {
    const store = await newStore();
    const race = async (write: (body: string) => Promise<string | null>) => {
      const bodies = Array.from({ length: 10 }, () => randomUUID());
      const versions = await Promise.all(bodies.map(write));
      const winners = bodies.map((body, i) => ({ body, version: versions[i] })).filter(({ version }) => version);
      expect(winners).toEqual([await store.read("lease")]);
      return winners[0].version;
    };
    let version = await race((body) => store.create("lease", body));
    for (let round = 0; round < 5; round++) version = await race((body) => store.swap("lease", version, body));
  });

  test("a listing is sorted, goes by prefix and holds nothing but this environment's keys", async () => {
    const state = newState();
    const { store } = await open(state);
    await (await open(state, "prod2")).store.create("journal/9", "x");
    expect(await store.list("")).toEqual([]);
    for (const key of ["journal/2", "journal/10", "journal.head", "pulumi/.pulumi/a b.json"])
      await store.create(key, key);
    await store.swap("journal.head", (await store.read("journal.head")).version, "moved");

    expect(await store.list("")).toEqual(["journal.head", "journal/10", "journal/2", "pulumi/.pulumi/a b.json"]);
    expect(await store.list("journal")).toEqual(["journal.head", "journal/10", "journal/2"]);
    expect(await store.list("journal/")).toEqual(["journal/10", "journal/2"]);
    expect(await store.list("journal/1")).toEqual(["journal/10"]);
    expect(await store.list("pulumi/.pu")).toEqual(["pulumi/.pulumi/a b.json"]);
    expect(await store.list("nothing/here/")).toEqual([]);
  });

  test("several runs can verify a new store at once, and again later", async () => {
    const { store, verify } = await open(newState());
    await Promise.all([verify(), verify(), verify()]);
    await verify();
    expect((await store.list("")).filter((key) => key !== "conditional-writes")).toEqual([]);
  });

  test("a backend that the config names is used as it is", async () => {
    const { backend } = await open(newState(), "prod", { backend: "https://pulumi.example.com" });
    expect([backend.url("3.125.0"), backend.files]).toEqual(["https://pulumi.example.com", null]);
  });
}

describe("a directory store", () => {
  storeContract(() => ({ kind: "directory", path: join(scratchFolder(), `${AWKWARD}?`) }));
});

describeWith("minio", "an S3 store on MinIO", () => {
  const minio = useMinio();
  const newState = () =>
    ({ kind: "s3", bucket: minio.bucket, prefix: `${AWKWARD}/${randomUUID()}`, endpoint: minio.endpoint }) as const;

  storeContract(newState);

  test("a missing bucket is an error, never an empty store", async () => {
    const { store, verify } = await open({ ...newState(), bucket: "mistyped" });
    const uses = [() => store.read("a"), () => store.list(""), () => store.create("a", "1"), () => store.remove("a")];
    for (const use of [...uses, verify]) await expect(use()).rejects.toMatchObject({ code: "store-missing" });
  });

  test("an endpoint with the bucket in it, as consoles show it, is named as the cause", async () => {
    const state = newState();
    const { store } = await open({ ...state, endpoint: `${state.endpoint}/${state.bucket}` });
    await expect(store.list("")).rejects.toMatchObject({ hint: expect.stringMatching(/bucket's name out of/) });
  });

  test("the profile in the config outranks keys in the environment, and wrong keys are named as the cause", async () => {
    const file = join(scratchFolder(), "credentials");
    writeFileSync(file, "[expired]\naws_access_key_id = nobody\naws_secret_access_key = nothing\n");
    process.env.AWS_SHARED_CREDENTIALS_FILE = file;
    const { store } = await open({ ...newState(), profile: "expired" });
    await expect(store.read("a")).rejects.toMatchObject({ code: "store-credentials", transient: false });
  });
});
