// On EC2 the machine that loses the address has no public IP for a while, just when it has to let go of the volume.
import { useBed } from "./bed/use-bed.js";
import { ledgerFaults, startWriters } from "./bed/writers.js";
import { buildAt } from "./shop.js";
import { openLedger, WITH_VOLUME, WITHOUT_VOLUME } from "./volume-shop.js";

const bed = useBed("ec2");

test("a machine without a public IP gives up its data and gets it back, and no request fails", async () => {
  bed.cloud.settings.grantsPublicIps = false;
  const { deploy, change } = await openLedger(bed, WITHOUT_VOLUME);
  await deploy("v1");
  const stopWriters = await startWriters(bed);

  change(WITH_VOLUME);
  await deploy("v2");
  const blue = bed.live();
  const failed = await deploy("v3", "rolled-back", "bad-migration");
  const { failures, orders } = await stopWriters();

  expect([failed.error.code, await buildAt(bed), blue.hosts.public]).toEqual(["migration-failed", "v2", undefined]);
  expect(blue.consoleOutput()).not.toMatch(/poweroff|powering off/i);
  expect([failures, await ledgerFaults(bed, orders)]).toEqual([[], []]);
}, 480_000);

test("with `ssh.from` it keeps the address until the new machine serves its visitors, and no request fails", async () => {
  bed.cloud.settings.grantsPublicIps = false;
  const { deploy } = await openLedger(bed, {}, { environment: { ssh: { from: [bed.runnerNetwork] } } });
  await deploy("v1");
  const [blue, stopWriters] = [bed.live(), await startWriters(bed)];

  await deploy("v2", "rejected", "bad-migration");
  const { heldMs } = await deploy("v3");
  const { failures, orders } = await stopWriters();

  expect([await buildAt(bed), heldMs]).toEqual(["v3", expect.any(Number)]);
  expect(blue.consoleOutput()).not.toMatch(/poweroff|powering off/i);
  expect([failures, await ledgerFaults(bed, orders)]).toEqual([[], []]);
}, 480_000);
