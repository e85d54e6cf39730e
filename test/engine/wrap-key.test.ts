import { readFileSync } from "node:fs";
import { serve } from "../support/loopback.js";
import { createRig, filesUnder, limits } from "./rig.js";

const KEY = "5e".repeat(32);
const keyring = { passphrase: async () => null };

function expectNoTrace(rig, wrapped: string) {
  const texts = [
    wrapped,
    ...filesUnder(rig.project.env.TMPDIR)
      .concat(filesUnder(rig.project.env.HOME))
      .map((file) => readFileSync(file, "utf8")),
  ];
  expect([...texts, ...rig.commandLines(), ...rig.printed].filter((text) => text.includes(KEY))).toEqual([]);
}

test("a key is wrapped by the secrets provider, and unwrapped on a runner whose config names another", async () => {
  let isSealed = false;
  // Vault's transit engine, with no cipher.
  const vault = await serve(({ url, body }, response) => {
    const { plaintext, ciphertext } = JSON.parse(body);
    if (isSealed) return response.writeHead(403).end(JSON.stringify({ errors: ["permission denied"] }));
    const data = url.includes("/encrypt/") ? { ciphertext: `vault:${plaintext}` } : { plaintext: ciphertext.slice(6) };
    return response.end(JSON.stringify({ data }));
  });
  const rig = await createRig({});
  Object.assign(process.env, { VAULT_SERVER_URL: vault.url, VAULT_ADDR: vault.url, VAULT_SERVER_TOKEN: "token" });
  const wrapped = await rig.open({ keyring, secretsProvider: "hashivault://shop" }).engine.wrapKey(KEY, limits.signal);
  const { engine } = rig.open({ keyring, secretsProvider: "hashivault://other" });

  expect(await engine.unwrapKey(wrapped, limits.signal)).toBe(KEY);
  expect(vault.requests.filter(({ url }) => !url.endsWith("/shop"))).toEqual([]);
  expectNoTrace(rig, wrapped);
  expect(filesUnder(rig.project.path(".cutover"))).toEqual([]);
  isSealed = true;
  await expect(engine.unwrapKey(wrapped, limits.signal)).rejects.toThrow(/could not decrypt a key.*permission denied/);
});

test("on Pulumi Cloud, the key of an empty stack wraps it, and unwrapping creates nothing", async () => {
  const stack = "/api/stacks/acme/shop/test-sealing-key";
  const invert = (text: string) => Buffer.from(Buffer.from(text, "base64").map((byte) => ~byte)).toString("base64");
  let exists = false;
  const service = await serve(({ method, url, body }, response) => {
    const answer = (json: object) => response.end(JSON.stringify(json));
    const given = body.startsWith("{") ? JSON.parse(body) : {};
    if (url === "/api/user") return answer({ githubLogin: "ada", organizations: [{ githubLogin: "acme" }] });
    if (method === "POST" && url === "/api/stacks/acme/shop") return answer({ created: (exists = true) });
    if (exists && url === stack) return answer({ orgName: "acme", projectName: "shop", stackName: "test-sealing-key" });
    if (exists && url === `${stack}/encrypt`) return answer({ ciphertext: invert(given.plaintext) });
    if (exists && url === `${stack}/decrypt`) return answer({ plaintext: invert(given.ciphertext) });
    return response.writeHead(404).end('{"code": 404, "message": "not found"}');
  });
  const rig = await createRig({});
  process.env.PULUMI_ACCESS_TOKEN = "token";
  const backend = { url: () => service.url, files: null };
  const settings = { keyring, backend, org: "acme", secretsProvider: "default" };
  const wrapped = await rig.open(settings).engine.wrapKey(KEY, limits.signal);
  rig.newCalls();

  expect(await rig.open(settings).engine.unwrapKey(wrapped, limits.signal)).toBe(KEY);
  expect(rig.newCalls().filter((call) => call !== "version")).toEqual(["config get cutover:key"]);
  expectNoTrace(rig, wrapped);
});
