import { openStore } from "../../src/state/stores/open.js";
import { serve } from "../support/loopback.js";
import { startMinio } from "../support/minio.js";
import { describeWith } from "../support/tools.js";
import { createRig, limits } from "./rig.js";

const PROGRAMS = { one: `() => { new Thing("a"); return { key: pulumi.secret("kept-by-the-provider") }; }` };

test("a stack keeps its secrets provider on a new runner, and preflight finds one that cannot be used", async () => {
  let isSealed = true;
  // Vault's transit engine, with no cipher.
  const vault = await serve(({ url, body }, response) => {
    const { plaintext, ciphertext } = JSON.parse(body);
    if (isSealed) return response.writeHead(403).end(JSON.stringify({ errors: ["permission denied"] }));
    const data = url.includes("/encrypt/") ? { ciphertext: `vault:${plaintext}` } : { plaintext: ciphertext.slice(6) };
    return response.end(JSON.stringify({ data }));
  });
  const rig = await createRig(PROGRAMS);
  Object.assign(process.env, { VAULT_SERVER_URL: vault.url, VAULT_ADDR: vault.url, VAULT_SERVER_TOKEN: "token" });
  const settings = {
    secretsProvider: "hashivault://shop",
    keyring: { passphrase: async () => null, digest: async () => "" },
  };
  const first = rig.open(settings);
  await expect(first.engine.preflight(limits.signal)).rejects.toThrow(
    /could not use the secrets provider.*permission denied/,
  );

  isSealed = false;
  await first.up("db", "one", { fresh: true });
  const provider = () =>
    JSON.parse(rig.project.read(rig.state("stacks/shop/db.json"))).checkpoint.latest.secrets_providers;
  const before = provider();
  expect(before).toMatchObject({ type: "cloud", state: { url: "hashivault://shop" } });
  await rig.open(settings).up("db", "one");
  expect(provider()).toEqual(before);
});

test("on Pulumi Cloud, stacks are named with the organisation, and an update that a kill left is cancelled", async () => {
  const rig = await createRig(PROGRAMS, {
    // Stands in for the service: the real CLI never runs.
    pulumi: `case "$1" in
      version) echo v3.259.0 ;;
      stack) echo '{"version": 3, "deployment": {}}' ;;
      cancel) touch "$HOME/cancelled" ;;
      destroy) [ -e "$HOME/cancelled" ] || { echo "error: [409] Conflict: Another update is currently in progress." >&2; exit 255; } ;;
    esac
    exit 0`,
  });
  const { engine } = rig.open({ org: "acme", backend: { url: () => "http://127.0.0.1:9", files: null } });
  await expect(engine.destroy("web", limits)).rejects.toMatchObject({ code: "stack-locked" });
  expect(rig.newCalls()).toEqual(["version", "stack export", "destroy"]);
  await engine.claim(1);
  await engine.destroy("web", limits);
  expect(rig.newCalls()).toEqual(["stack export", "destroy", "cancel", "destroy"]);
  expect(rig.commandLines().filter((line) => !line.includes("--stack acme/shop/web"))).toEqual(["version"]);
});

describeWith("minio", "on S3", () => {
  test("a half-written lock is cleared inside the store and outside it, and a destroyed stack leaves no file", async () => {
    const rig = await createRig(PROGRAMS);
    const minio = await startMinio();
    try {
      Object.assign(process.env, minio.env);
      const state = {
        kind: "s3",
        bucket: minio.bucket,
        prefix: "a b",
        endpoint: minio.endpoint,
        region: "us-east-1",
      } as const;
      const { store, backend } = await openStore({ state, app: "shop", environment: "test", pulumi: {} });
      const [inside, outside] = [rig.open({ backend }), rig.open({ backend: { ...backend, files: null } })];
      const lock = () => store.create("pulumi/.pulumi/locks/organization/shop/web/0b0e1a5c.json", "{");
      await Promise.all([inside.engine.claim(1), outside.engine.claim(1)]);

      await inside.up("web", "one", { fresh: true });
      await lock();
      await outside.engine.preflight(limits.signal);
      await outside.up("web", "one");
      await lock();
      const contents = await inside.engine.contents("web", limits);
      expect([contents.ids.length, await outside.engine.contents("web", limits)]).toEqual([1, contents]);
      await inside.engine.destroy("web", limits);
      expect(rig.things()).toEqual([]);
      expect(await store.list("pulumi/")).toEqual(["pulumi/.pulumi/meta.yaml"]);
    } finally {
      await minio.stop();
    }
  });
});
