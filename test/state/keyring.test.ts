import { createHmac, scryptSync } from "node:crypto";
import { readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import type { PulumiConfig } from "../../src/contracts/config.js";
import { decrypt } from "../../src/state/cipher.js";
import { createKeyring } from "../../src/state/keyring.js";
import { mask } from "../../src/system/secrets.js";
import { scratchFolder } from "../support/scratch.js";
import { open } from "./stores/open.js";

const KMS = { secretsProvider: "awskms://alias/deploys" };

function setPassphrase(value = "", file = "") {
  Object.assign(process.env, { PULUMI_CONFIG_PASSPHRASE: value, PULUMI_CONFIG_PASSPHRASE_FILE: file });
}
beforeEach(() => setPassphrase());

/** The keyring goes by the config for the kind of store, so a folder can stand in for a bucket. */
async function environment(kind: "directory" | "s3") {
  const directory = { kind: "directory", path: scratchFolder() } as const;
  const { store } = await open(directory);
  const state = kind === "s3" ? { kind, bucket: "state", prefix: "" } : directory;
  const reverse = async (text: string) => {
    provider.calls++;
    if (provider.isDown) throw new Error("The provider is down.");
    return [...text].reverse().join("");
  };
  const provider = { calls: 0, isDown: false, wrapKey: reverse, unwrapKey: reverse };
  const keyring = ({ readOnly = false, pulumi = {} as PulumiConfig } = {}) =>
    createKeyring({ store, config: { state, pulumi }, readOnly, wrapper: () => provider });
  return { store, keyring, provider, file: (key: string) => join(store.location, key) };
}

const refusal = (code: string, message = /./) => ({
  code,
  outcome: "invalid",
  message: expect.stringMatching(message),
});

describe("on a directory store", () => {
  test("a private key file is made at first use, is masked, and outranks a passphrase that is set later", async () => {
    const { store, keyring, file } = await environment("directory");
    const first = keyring();
    expect(await store.list("")).toEqual([]);
    const passphrase = await first.passphrase();
    expect(readFileSync(file("passphrase"), "utf8")).toBe(`${passphrase}\n`);
    expect(statSync(file("passphrase")).mode & 0o777).toBe(0o600);
    expect(mask(`is ${passphrase}`)).toBe("is [secret]");

    setPassphrase("of another project");
    expect([await keyring().passphrase(), await keyring().digest("a")]).toEqual([passphrase, await first.digest("a")]);
  });

  test("a passphrase that is set is used, and never written down", async () => {
    const { store, keyring } = await environment("directory");
    setPassphrase("from the pipeline");
    expect(await keyring().passphrase()).toBe("from the pipeline");
    expect(await store.list("")).toEqual(["keyring"]);
    expect((await store.read("keyring")).body).not.toContain("pipeline");
  });

  test("first runs at the same time agree on one key", async () => {
    const { keyring } = await environment("directory");
    const keyrings = [keyring(), keyring(), keyring()];
    const seen = await Promise.all(keyrings.map(async (one) => `${await one.passphrase()} ${await one.digest("a")}`));
    expect(new Set(seen).size).toBe(1);
  });

  test("a lost key file is not replaced, and its text can be given as the passphrase", async () => {
    const { store, keyring, file } = await environment("directory");
    const passphrase = await keyring().passphrase();
    rmSync(file("passphrase"));
    const later = keyring();
    await expect(later.digest("a")).rejects.toMatchObject(refusal("passphrase-missing", /key file/));
    expect(await store.list("")).toEqual(["keyring"]);
    setPassphrase(passphrase);
    expect(await later.passphrase()).toBe(passphrase);
  });

  test("no key is made for stacks that exist, even if the verifier is lost too", async () => {
    const { store, keyring } = await environment("directory");
    await store.create("pulumi/.pulumi/stacks/shop/address.json", "{}");
    await expect(keyring().passphrase()).rejects.toMatchObject(refusal("passphrase-missing"));
    expect(await store.read("passphrase")).toBeNull();
  });

  test.each([
    ["another environment's", "passphrase-wrong"],
    ["\n", "passphrase-missing"],
  ])("a key file that now holds %j is refused by name", async (text, code) => {
    const { keyring, file } = await environment("directory");
    await keyring().passphrase();
    writeFileSync(file("passphrase"), text);
    await expect(keyring().passphrase()).rejects.toMatchObject(refusal(code, /prod\/passphrase/));
  });
});

describe("on a shared store", () => {
  test("an unset or empty passphrase is refused, and nothing is written", async () => {
    const { store, keyring } = await environment("s3");
    const hint = expect.stringMatching(/PULUMI_CONFIG_PASSPHRASE_FILE.*secretsProvider/);
    await expect(keyring().passphrase()).rejects.toMatchObject({ ...refusal("passphrase-missing"), hint });
    expect(await store.list("")).toEqual([]);
  });

  test("a wrong passphrase is refused, and masked", async () => {
    const { keyring } = await environment("s3");
    setPassphrase("the right one");
    await keyring().passphrase();
    setPassphrase("the right onf");
    await expect(keyring().digest("a")).rejects.toMatchObject(refusal("passphrase-wrong", /PULUMI_CONFIG_PASSPHRASE/));
    expect(mask("the right onf")).toBe("[secret]");
  });

  test("a passphrase file is trimmed, and one that is missing or empty is refused", async () => {
    const { keyring } = await environment("s3");
    const file = join(scratchFolder(), "passphrase");
    setPassphrase("", file);
    await expect(keyring().passphrase()).rejects.toMatchObject(refusal("passphrase-missing", /ENOENT/));
    writeFileSync(file, "\n");
    await expect(keyring().passphrase()).rejects.toMatchObject(refusal("passphrase-missing", /empty/));
    writeFileSync(file, " from a file\r\n");
    expect(await keyring().passphrase()).toBe("from a file");
  });

  test("a digest depends on the text and the environment, and cannot be made from the stored verifier", async () => {
    setPassphrase("shared by both");
    const [one, other] = [await environment("s3"), await environment("s3")];
    const digests = [
      await one.keyring().digest("a"),
      await one.keyring().digest("b"),
      await other.keyring().digest("a"),
    ];
    expect(new Set(digests).size).toBe(3);
    const { verifier } = JSON.parse((await one.store.read("keyring")).body);
    writeFileSync(other.file("keyring"), JSON.stringify({ format: 1, digestKey: verifier }));
    expect(await other.keyring({ pulumi: KMS }).digest("a")).not.toBe(digests[0]);
  });

  test("with a secrets provider, no passphrase is needed and digests agree across runners", async () => {
    const { keyring } = await environment("s3");
    const digest = await keyring({ pulumi: KMS }).digest("a");
    setPassphrase("only on this runner");
    const other = keyring({ pulumi: KMS });
    expect([await other.passphrase(), await other.digest("a")]).toEqual([null, digest]);
    await expect(keyring().passphrase()).rejects.toMatchObject(refusal("secrets-provider-changed"));
  });

  test('the provider "default" needs a passphrase except on Pulumi Cloud', async () => {
    const { keyring } = await environment("s3");
    const pulumi = { secretsProvider: "default" };
    await expect(keyring({ pulumi }).passphrase()).rejects.toMatchObject(refusal("passphrase-missing"));
    expect(await keyring({ pulumi: { ...pulumi, backend: "https://api.pulumi.com" } }).passphrase()).toBeNull();
  });
});

describe("sealing", () => {
  const TEXT = "TOKEN=hunter2 é";

  test("a record that an earlier release wrote stays as it is, gives the same digests, and seals without Pulumi", async () => {
    const { store, keyring, provider } = await environment("s3");
    setPassphrase("the right one");
    const salt = "ab".repeat(32);
    const derived = scryptSync("the right one", salt, 64, { N: 2 ** 15, r: 8, p: 1, maxmem: 2 ** 26 });
    const record = JSON.stringify({ format: 1, salt, verifier: derived.toString("hex", 0, 32) });
    await store.create("keyring", record);
    const [one, other] = [keyring(), keyring({ pulumi: KMS })];
    const sealed = await one.seal(TEXT);

    expect([await other.unseal(sealed), await other.unseal(await other.seal(""))]).toEqual([TEXT, ""]);
    expect(await one.seal(TEXT)).not.toBe(sealed);
    expect(await one.digest("a")).toBe(createHmac("sha256", derived.toString("hex", 32)).update("a").digest("hex"));
    for (const key of [derived.subarray(0, 32), derived.subarray(32)]) expect(() => decrypt(sealed, key)).toThrow();
    expect([await store.list(""), (await store.read("keyring")).body, provider.calls]).toEqual([
      ["keyring"],
      record,
      0,
    ]);
  });

  test("altered text, and a wrong or missing passphrase, are refused", async () => {
    const { keyring } = await environment("s3");
    setPassphrase("the right one");
    const one = keyring();
    const sealed = await one.seal(TEXT);
    const at = sealed.length - 30;
    const flipped = sealed.slice(0, at) + (sealed[at] === "A" ? "B" : "A") + sealed.slice(at + 1);
    for (const text of ["", TEXT, flipped, sealed.slice(0, -4), sealed.replace(/[^.]+$/, "AA")])
      await expect(one.unseal(text)).rejects.toMatchObject({ code: "sealed-damaged" });

    setPassphrase("another");
    await expect(keyring().unseal(sealed)).rejects.toMatchObject(refusal("passphrase-wrong"));
    setPassphrase();
    await expect(keyring().unseal(sealed)).rejects.toMatchObject(refusal("passphrase-missing"));
  });

  test("text outlives a lost record, and unsealing writes no new one", async () => {
    const { store, keyring } = await environment("directory");
    const sealed = await keyring().seal(TEXT);
    await store.remove("keyring");
    expect([await keyring().unseal(sealed), await store.list("")]).toEqual([TEXT, ["passphrase"]]);
  });

  test("with a secrets provider, runners agree on one key, which the store has only wrapped", async () => {
    const { store, keyring, provider } = await environment("s3");
    const sealed = await Promise.all([1, 2].map(() => keyring({ pulumi: KMS }).seal(TEXT)));
    setPassphrase("only on this runner");
    provider.calls = 0;
    const other = keyring({ pulumi: KMS });
    const opened = await Promise.all(sealed.map((one) => other.unseal(one)));
    expect([...opened, provider.calls]).toEqual([TEXT, TEXT, 1]);

    const bodies = await Promise.all((await store.list("")).map(async (key) => (await store.read(key)).body));
    const keys = bodies.join().match(/[0-9a-f]{64}/g);
    expect(keys).toHaveLength(2);
    for (const key of keys) expect(() => decrypt(sealed[0], Buffer.from(key, "hex"))).toThrow();
  });

  test("a new provider gets a new key, and a key that is lost is named", async () => {
    const { store, keyring } = await environment("s3");
    const sealed = await keyring({ pulumi: KMS }).seal(TEXT);
    const [first] = await store.list("data-keys/");
    const next = () => keyring({ pulumi: { secretsProvider: "hashivault://shop" } });
    expect(await next().unseal(sealed)).toBe(TEXT);

    await store.swap(first, (await store.read(first)).version, "{");
    expect(await next().unseal(await next().seal(TEXT))).toBe(TEXT);
    await store.remove(first);
    await expect(next().unseal(sealed)).rejects.toMatchObject({
      code: "keyring-damaged",
      message: expect.stringContaining(first),
    });
  });

  test("a provider that fails means cannot-seal until it is back, and read only, nothing is written", async () => {
    const { store, keyring, provider } = await environment("s3");
    await keyring({ pulumi: KMS, readOnly: true }).seal(TEXT);
    expect(await store.list("")).toEqual([]);

    const one = keyring({ pulumi: KMS });
    provider.isDown = true;
    await expect(one.seal(TEXT)).rejects.toMatchObject({
      code: "cannot-seal",
      message: expect.stringContaining("is down"),
    });
    await expect(one.seal(TEXT, AbortSignal.abort("stopped"))).rejects.toBe("stopped");
    provider.isDown = false;
    expect(await one.unseal(await one.seal(TEXT))).toBe(TEXT);
  });
});

test("read only, it writes nothing, and uses the real key once there is one", async () => {
  const { store, keyring } = await environment("directory");
  const throwaway = keyring({ readOnly: true });
  expect(await throwaway.passphrase()).toBe(await throwaway.passphrase());
  expect(await store.list("")).toEqual([]);
  const digest = await keyring().digest("a");
  expect(await keyring({ readOnly: true }).digest("a")).toBe(digest);
});

test.each([
  ['{"format":1,"salt":"', "keyring-damaged"],
  ["null", "keyring-damaged"],
  ['{"format":2}', "keyring-newer"],
])("the record %s is an error, and is left as it is", async (body, code) => {
  const { store, keyring } = await environment("directory");
  await store.create("keyring", body);
  await expect(keyring().digest("a")).rejects.toMatchObject({ code });
  expect([await store.list(""), (await store.read("keyring")).body]).toEqual([["keyring"], body]);
});
