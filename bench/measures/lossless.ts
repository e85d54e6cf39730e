// What clients that never retry lose when the address moves, over real TCP, with the hold off and on.
import { availableParallelism } from "node:os";
import { Worker } from "node:worker_threads";
import { startBed, type Bed } from "../../test/real/bed/bed.js";
import { IMAGE, openSecureShop, OWN_SERVER } from "../../test/real/shop.js";
import { CHECKS, code } from "../../test/support/project.js";
import { CROWD, SLOW_CROWD, startVisitors, type VisitorOptions, type Visits } from "../../test/support/visitors.js";
import { reportFromBed } from "../support/on-guests.js";
import type { Row } from "../support/report.js";
import { atEnd } from "../support/rig.js";

const MOVES_MS = [1000, 4000];
/** For each length of move, in pairs of a deploy and a rollback. */
const SWITCHES = { off: 2, on: 10 };
/** With no `drain`, a switch waits for no quiet moment. That is the harder case: the hold has to wait for long requests. */
const NO_WAITS = { passes: 1, watch: "0s", drain: "0s", lease: undefined };
/** A hold may last for all of `maxHold`. A client then tries again after 11 s, on busy cores and beside all the others. */
const SLOWEST_S = 14;

const CLOSE_KEEP_ALIVES = code(`async ({ from, url, signal }) => {
  if (!from) return;
  await fetch(new URL("/closing", url), { method: "POST", signal });
  await new Promise((resolve) => setTimeout(resolve, 2000));
}`);

async function onBusyCores<T>(work: () => Promise<T>): Promise<T> {
  const spinners = Array.from({ length: availableParallelism() }, () => new Worker("for (;;);", { eval: true }));
  return work().finally(() => Promise.all(spinners.map((spinner) => spinner.terminate())));
}

async function visited(options: VisitorOptions, work: () => Promise<unknown>): Promise<Visits> {
  const stop = await startVisitors(options);
  await work();
  const visits = await stop();
  const causes = [...new Set(visits.failures)].join(", ");
  console.error(
    `${visits.failures.length} of ${visits.requests} failed, slowest ${Math.round(visits.slowestMs)} ms ${causes}`,
  );
  return visits;
}

function failed(title: string, all: Visits[], limits: Pick<Row, "target" | "least">): Row {
  const sum = (count: (visits: Visits) => number) => all.reduce((total, one) => total + count(one), 0);
  const unlucky =
    sum((one) => one.unlucky) > 0 ? `; ${all.map((one) => one.unlucky).join(", ")} of ${all[0].clients} clients` : "";
  const measured = `${sum(({ requests }) => requests)} requests, ${all.length} ${all.length === 1 ? "switch" : "switches"}${unlucky}`;
  return { title: `Failed requests, ${title}`, measured, value: sum(({ failures }) => failures.length), ...limits };
}

async function withService(bed: Bed): Promise<Row[]> {
  const shop = await openSecureShop(bed, { ...NO_WAITS, keepBlue: "1h" });
  atEnd(() => shop.project.cleanUp());
  const site = {
    url: `https://${bed.domain}`,
    ca: bed.pebble.root,
    crowd: { ...CROWD, ...SLOW_CROWD },
    limitMs: 30_000,
  };
  const switched = (outcome: string, ...command: string[]) =>
    onBusyCores(() => visited(site, () => shop.project.expectOutcome(outcome, command)));
  const [rows, orders]: [Row[], string[]] = [[], []];
  let version = 0;
  await shop.deploy("v0");
  for (const moveMs of MOVES_MS) {
    bed.cloud.delay("move", moveMs);
    for (const [side, switches] of Object.entries(SWITCHES)) {
      shop.change({}, { maxHold: side === "off" ? "0s" : undefined });
      const all: Visits[] = [];
      while (all.length < switches) {
        await bed.registry.push(`${IMAGE}:v${++version}`);
        const prepared = await shop.project.run(["prepare"]);
        if (prepared.code !== 0) throw new Error(`No spare was made:\n${prepared.stderr}${prepared.stdout}`);
        all.push(await switched("deployed", "deploy", `v${version}`), await switched("restored", "rollback"));
      }
      orders.push(...all.flatMap((one) => one.orders));
      const title = `a move of ${moveMs / 1000} s, hold ${side}`;
      rows.push(failed(title, all, side === "on" ? { target: 0 } : { least: 1 }));
      const slowestMs = Math.max(...all.map((one) => one.slowestMs));
      if (side === "on")
        rows.push({
          title: `Slowest answer, ${title}`,
          measured: "",
          value: slowestMs / 1000,
          unit: "s",
          target: SLOWEST_S,
        });
    }
  }
  const { length } = await bed.database.miscounted(orders);
  return [
    ...rows,
    {
      title: "POSTs that succeeded, and did not reach the app exactly once",
      measured: `${orders.length} POSTs`,
      value: length,
      target: 0,
    },
  ];
}

async function withOwnServer(bed: Bed): Promise<Row[]> {
  const parts = (more = {}) => ({
    options: { userData: OWN_SERVER },
    environment: { ...NO_WAITS, checks: CHECKS, ssh: true, ...more },
  });
  const project = await bed.project(parts());
  atEnd(() => project.cleanUp());
  project.env.REDIS_URL = bed.database.url;
  let version = 0;
  const deploy = async () => {
    await bed.registry.push(`${IMAGE}:own${++version}`);
    await project.expectOutcome("deployed", ["deploy", `own${version}`]);
  };
  await deploy();
  bed.cloud.delay("move", 1000);
  const [hook, hold] = [{ hooks: { beforeSwitch: CLOSE_KEEP_ALIVES } }, { maxHold: "10s" }];
  const rows: Row[] = [];
  for (const [name, keys] of Object.entries({
    "a hook": hook,
    "the hold": hold,
    both: { ...hook, ...hold },
  })) {
    project.configure({ config: bed.config(parts(keys)) });
    const visit = () => visited({ url: `http://${bed.address()}` }, deploy);
    rows.push(failed(`a server of your own with ${name}`, [await visit(), await visit()], {}));
  }
  return rows;
}

await reportFromBed(async () => {
  const bed = await startBed("digitalocean");
  atEnd(bed.stop);
  const rows = await withService(bed);
  await bed.reset();
  return [...rows, ...(await withOwnServer(bed))];
});
