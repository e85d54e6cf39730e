import { cpSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { gzipSync } from "node:zlib";
import { createEngine } from "../../src/engine/engine.js";
import { SECRET, SIGNATURE } from "../../src/engine/stack-state.js";
import { openStore } from "../../src/state/stores/open.js";
import { packageRoot } from "../../src/system/paths.js";
import { scratchFolder } from "../support/scratch.js";
import { limits } from "./rig.js";

const STACKS = "pulumi/.pulumi/stacks/shop";
const MACHINE = "production-4413c51a-r3-f13d89";

/** Has no passphrase to give, without which Pulumi is never run on a stack. */
async function openFixture() {
  const path = scratchFolder();
  cpSync(join(packageRoot(), "test/fixtures/format-1"), path, { recursive: true });
  const names = { app: "shop", environment: "production" };
  const { store, backend } = await openStore({ ...names, state: { kind: "directory", path }, pulumi: {} });
  const engine = createEngine({
    ...{ ...names, backend, configFile: join(path, "config.ts"), scope: path, plugins: {}, onOutput() {} },
    keyring: { passphrase: () => Promise.reject(new Error("Pulumi was needed")) },
  });
  const contents = (stack: string) => engine.contents(stack, limits).finally(() => engine.close());
  return { store, contents, file: (name: string) => join(store.location, STACKS, name) };
}

test("a stack that an earlier release made is read past a stale lock, and one that is gone is empty", async () => {
  const { store, contents, file } = await openFixture();
  await store.create(`pulumi/.pulumi/locks/organization/shop/${MACHINE}/1.json`, "{");
  await store.create(`${STACKS}/gone.json.bak`, "{}");
  const [{ id }] = JSON.parse(readFileSync(file(`${MACHINE}.json`), "utf8")).checkpoint.latest.resources[0].outputs
    .machines;

  expect(await contents(MACHINE)).toEqual({ ids: [id], texts: expect.arrayContaining([id]) });
  expect(await contents("gone")).toEqual({ ids: [], texts: [] });
});

test("only what a destroy deletes counts, and no secret", async () => {
  const { contents, file } = await openFixture();
  const thing = (id: string, more = {}) => ({
    urn: id,
    type: "a:b:C",
    custom: true,
    id,
    outputs: { text: `of ${id}` },
    ...more,
  });
  const resources = [
    { urn: "root", type: "pulumi:pulumi:Stack", outputs: { list: [{ deep: "of the stack" }, 1, null] } },
    thing("provider", { type: "pulumi:providers:a" }),
    thing("component", { custom: false }),
    thing("read", { external: true }),
    thing("retained", { retainOnDelete: true }),
    thing("replaced", { delete: true }),
    thing("live", { outputs: { ip: "of live", key: { [SIGNATURE]: SECRET, ciphertext: "v1:abc" } } }),
  ];
  writeFileSync(file("web.json"), JSON.stringify({ checkpoint: { latest: { resources } } }));

  expect(await contents("web")).toEqual({
    ids: ["replaced", "live"],
    texts: ["of replaced", "of live", "of the stack"],
  });
});

test.each([
  ["web.json", ""],
  ["web.json", '{"checkpoint": {"latest": {"resources": [{"ur'],
  ["web.json.gz", gzipSync("{}")],
])("a %s that cannot be read here is left to Pulumi, and is not taken for an empty stack: %#", async (name, body) => {
  const { contents, file } = await openFixture();
  writeFileSync(file(name), body);
  await expect(contents("web")).rejects.toThrow("Pulumi was needed");
});
