// Visitors who wait at a release that then fails are served by the one that gets the volume back.
import { runAndKill, VICTIMS, when } from "../crash/kill.js";
import { useBed } from "./bed/use-bed.js";
import { ledgerFaults, startWriters } from "./bed/writers.js";
import { buildAt } from "./shop.js";
import { openDrills } from "./volume-drills.js";
import { openLedger, report } from "./volume-shop.js";

const bed = useBed("ec2");

test("on EC2 and over HTTPS, neither a failed migration nor an app that exits on the data fails a request", async () => {
  const { domain, pebble } = bed;
  const [address, url, ca] = [await bed.cloud.byHand.allocate(), `https://${domain}`, pebble.root];
  bed.dns.point(domain, address);
  const parts = { options: { address }, environment: { endpoint: { ca } } };
  const { deploy } = await openLedger(bed, { domain, acme: pebble.acme }, parts);
  await deploy("v1");
  const stopWriters = await startWriters(bed, { url, ca, crowd: { post: 3, "new-connection": 1, http2: 2, slow: 1 } });

  await deploy("v2", "rolled-back", "bad-migration");
  await deploy("v3", "rolled-back", "fails-with-data");
  await deploy("v4");

  const { requests, orders, failures, slowestMs } = await stopWriters();
  report({ story: "relay", requests, failures, writes: orders.length, slowestMs });
  expect([await buildAt(bed, url), failures, await ledgerFaults(bed, orders, url)]).toEqual(["v4", [], []]);
});

test("a kill while visitors are relayed loses no write, and `resume` or `rollback` finishes going back", async () => {
  const { project, push, watchRecords, drill, run } = await openDrills(bed);
  for (const [index, [next, outcome]] of [
    ["resume", "rolled-back"],
    ["rollback", "restored"],
  ].entries())
    await drill(async (facts) => {
      const [version, victim, records] = [`bad${index}`, VICTIMS[index], watchRecords()];
      await push(version, "bad-migration");
      // The relay is up before the move back is sent.
      const isRelaying = () => records().filter((one) => one.includes('"type":"move-sent"')).length > 1;
      const { killed } = await runAndKill(project, ["deploy", version], when(isRelaying), victim);
      expect(killed).toBe(true);
      Object.assign(facts, { kill: "relay", victim, next });
      await run(outcome, [next]);
      return "v0";
    });
}, 600_000);
