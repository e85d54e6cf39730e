// One contender for the lease: <state as JSON> <witness folder> <"frees" or "dies">. It starts when its input ends.
import { mkdirSync, rmdirSync, writeSync } from "node:fs";
import { join } from "node:path";
import { StoredJournal } from "../../src/state/journal.js";
import { StoredLock } from "../../src/state/lock.js";
import { systemClock as clock } from "../../src/system/clock.js";
import { identifyProcess, processState } from "../../src/system/processes.js";
import { open } from "./stores/open.js";

const [state, witness, ending] = process.argv.slice(2);
const { store, verify } = await open(JSON.parse(state));
const actor = { user: "racer", host: "here", job: null };
// No owner is ever silent for this long, however busy the machine, so each takeover is of a free or a dead one.
const leaseMs = 200_000;
const lock = new StoredLock({ store, clock, leaseMs, actor, self: identifyProcess(process.pid), processState });
const journal = new StoredJournal(store, clock, {
  fold: (count: number) => count + 1,
  isCheckpoint: () => true,
  upgradeState: (count: number) => count,
  upgradeEntry: (entry: unknown) => entry,
});

writeSync(1, "ready\n");
await process.stdin.toArray();
await verify();
for (const isLast of [false, true]) {
  const lease = await lock.acquire({ command: "race", waitMs: leaseMs, signal: new AbortController().signal });
  // A second owner would fail here, or at the journal, or at the renewal.
  mkdirSync(join(witness, "owner"));
  const position = await journal.append(await journal.read(), null);
  await lease.renew();
  rmdirSync(join(witness, "owner"));
  writeSync(1, `${position.state}\n`);
  if (isLast && ending === "dies") process.kill(process.pid, "SIGKILL");
  await lease.release();
}
