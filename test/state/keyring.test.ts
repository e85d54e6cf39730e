import { readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import type { PulumiConfig } from "../../src/contracts/config.js";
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
  const keyring = ({ readOnly = false, pulumi = {} as PulumiConfig } = {}) =>
    createKeyring({ store, config: { state, pulumi }, readOnly });
  return { store, keyring, file: (key: string) => join(store.location, key) };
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
