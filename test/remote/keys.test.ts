import { createHmac } from "node:crypto";
import { getKeys } from "micro-key-producer/ssh.js";
import { Keys } from "../../src/remote/keys.js";

test("a key is the one that live machines were given for the same secret", async () => {
  const secret = "ab".repeat(32);
  const vault = { archive: { read: async () => "sealed" }, keyring: { unseal: async () => secret } };
  const seed = createHmac("sha256", secret).update("client").digest();
  const { publicKey, privateKey } = getKeys(new Uint8Array(seed), "", new Uint8Array(4));

  const pair = await new Keys(vault as never, true).client(new AbortController().signal);

  expect(pair).toEqual({ publicKey: publicKey.trim(), privateKey });
});
