// A deploy with many secrets and a large one, which a hook prints, beside one with ten times as much.
import { code } from "../../test/support/config-text.js";
import { ratio, type Row } from "../support/report.js";
import { newSite } from "../support/rig.js";

/** A variable holds 128 KiB at most, so the app gets no more of the large secret than that. */
async function deployWith(count: number, largeBytes: number): Promise<number> {
  const { deploy } = await newSite("local", {
    preamble: `
      import { createHash } from "node:crypto";
      const key = (seed, bytes) => createHash("shake256", { outputLength: bytes }).update(String(seed)).digest("hex");
      const small = Array.from({ length: ${count} }, (_, at) => at % 2 ? key(at, 16) : "postgres://app:" + key(at, 8) + "%2F@db/shop");
      const large = secret(key("large", ${largeBytes / 2}).replace(/.{64}/g, "$&\\n"));
      small.forEach(secret);`,
    local: {
      env: code(`Object.fromEntries([...small, large.slice(0, 128_000)].map((one, at) => ["S" + at, one]))`),
    },
    environment: {
      // A lease this short is lost, and the deploy with it, if masking holds up the heartbeat.
      lease: "10s",
      hooks: { migrate: code("async ({ log }) => [...small, large].forEach((one) => log(one))") },
    },
  });
  return deploy();
}

export async function secrets(): Promise<Row[]> {
  // The first deploy fills the caches.
  await deployWith(1, 64);
  const [few, many, tenfold] = [
    await deployWith(1, 64),
    await deployWith(500, 128_000),
    await deployWith(5000, 1_280_000),
  ];
  return [
    ratio("A deploy with 500 secrets and one of 128 KB, over one with two", [many], [few], 2),
    ratio("A deploy with ten times that, over the former", [tenfold], [many], 10),
  ];
}
