// Traffic as a split: what the fold and the decision make of it, and which reads of it are believed.
import { decide } from "../../src/rollout/loop/decide/life-cycle.js";
import { driftError } from "../../src/rollout/model/routing.js";
import { remember, Seen } from "../../src/rollout/loop/seen.js";
import { ledger } from "../../src/rollout/model/ledger.js";
import { targetsFor } from "../../src/rollout/traffic/move.js";
import { CAN_RETURN } from "../../src/rollout/health/way-back.js";
import { routeStep } from "../../src/rollout/traffic/route.js";
import { awaitLateMoveStep } from "../../src/rollout/traffic/waits.js";
import { READ_LAG_MS } from "../simulation/world/cloud.js";
import { hooks, Simulation } from "../simulation/world/simulation.js";

const AT = "2030-01-01T00:00:00.000Z";
const FAILED = { type: "failed", failure: { outcome: "rejected", code: "checks-failed", message: "No.", hint: null } };
const known = (split) => ({ kind: "known", split, machines: [] });

let config, checked, blue, green;

/** The state of a deploy whose green has passed its checks, after these entries too. */
const after = (...entries) =>
  entries.reduce((state, entry, index) => ledger.fold(state, entry, { seq: 100 + index, at: AT }), checked);
const share = (percent: number) => ({ [blue]: 100 - percent, [green]: percent });
const sent = (split) => [
  { type: "switch-begun", split, from: blue, purpose: "forward", reason: "deploy" },
  { type: "move-sent", split },
];

function next(state, split, notes = [], now = 0) {
  const seen = new Seen(state, 0);
  for (const note of notes) seen.take(note);
  const router = { can: { weights: "percent" }, readLagMs: 0, lateMoveMs: 5000, read() {} };
  const times = { now, leasedAt: 0, sentAt: new Map(), wallTime: Date.parse(AT) };
  return decide({ goal: "run", state, config, router, routing: known(split), seen, ...times });
}

beforeAll(async () => {
  const sim = await new Simulation().deployed("v1");
  await sim.kill(/^after record switch-begun/, "deploy", "v2");
  ({ config } = sim);
  checked = sim.promises.state;
  [blue, green] = checked.releases.map(({ id }) => id);
});

test("while a send is open, any mix of it and the last split seen is explained, and more than that is drift", () => {
  const state = after(...sent(share(10)));

  for (const split of [{ [blue]: 100 }, share(4), share(10)]) expect(driftError(state, known(split))).toBeNull();
  expect(driftError(state, known(share(50))).message).toBe(
    `The address has drifted: it is 50% on v1 (${blue}) and 50% on v2 (${green}), but cutover left it on v1 (${blue}).`,
  );
});

test("a share that has landed is journalled as seen, and a failed run then routes everything back to blue", () => {
  const moved = { type: "moved", split: share(10) };
  expect(next(after(...sent(share(10))), share(10)).entry).toEqual(moved);

  const canReturn = [remember(CAN_RETURN, blue)];
  const failed = [...sent(share(10)), moved, FAILED];
  const { entry } = next(after(...failed), share(10), canReturn);
  expect(entry).toMatchObject({ type: "switch-begun", purpose: "back", split: { [blue]: 100 } });
  expect(routeStep.argsOf(next(after(...failed, entry), share(10), canReturn))).toMatchObject({
    release: { id: blue },
  });
});

test("an open send protects every release that it names, until it can no longer land", () => {
  const all = { [green]: 100 };
  const proven = { type: "proven", outcome: "deployed", proof: null, standbyUntil: null };
  const state = after(...sent(share(10)), ...sent(all), { type: "moved", split: all }, proven);

  expect(awaitLateMoveStep.argsOf(next(state, all))).toMatchObject({ release: { id: blue }, ms: 5000 });
  expect(next(state, all, [], 5000).entry).toEqual({ type: "send-expired", split: share(10) });
});

test("a router gets the largest share first, and one without weights is never sent a split", () => {
  const state = after(...sent(share(75)));
  const targets = targetsFor(state, { can: { weights: "percent" } });

  expect(targets.map(({ release, percent }) => [release, percent])).toEqual([
    [green, 75],
    [blue, 25],
  ]);
  expect(() => targetsFor(state, { can: { weights: "none" } })).toThrow("This router has no weights");
});

describe.each([undefined, "percent", "machines"] as const)("a stale read, where the balancer is %s,", (balancer) => {
  /** Green fails as soon as it has the traffic, and the first move back meets the fault. */
  async function goBackThrough(fault: string, readIsStale = 1) {
    const sim = await new Simulation({ balancer, config: { hooks: hooks("afterSwitch") } }).deployed("v1");
    sim.failing.add("hook afterSwitch");
    const deploy = sim.start("deploy", "v2");
    await sim.until(() => sim.promises.state.run?.failure);
    sim.failing.clear();
    await sim.until(() => sim.promises.state.switch?.purpose === "back");
    sim.noise = { readIsStale, [fault]: 1 };
    await sim.until(() => sim.promises.state.traffic.tries > 0);
    const sentAt = sim.scheduler.now;
    await sim.until(() => sim.scheduler.now > sentAt + 100);
    sim.noise = { readIsStale };
    return { sim, result: await sim.finish(deploy), tookMs: sim.scheduler.now - sentAt };
  }

  test.each(["moveRefused", "moveVanishes"])("is not taken for a move back that did not happen: %s", async (fault) => {
    const { sim, result } = await goBackThrough(fault);

    expect([result.outcome, sim.cloud.serving()]).toEqual(["rolled-back", "v1"]);
  });

  test("leaves the run open when the move back is forbidden", async () => {
    const { sim, result } = await goBackThrough("moveForbidden");

    expect(result.error.code).toBe("way-back-blocked");
    expect([(await sim.run("resume")).outcome, sim.cloud.serving()]).toEqual(["rolled-back", "v1"]);
  });

  test("is not taken for a move back where a kill has left the move to green unrecorded", async () => {
    const sim = await new Simulation({ balancer }).deployed("v1");
    const deploy = sim.start("deploy", "v2");
    await sim.until(() => sim.cloud.serving() === "v2");
    deploy.state = "killed";
    const { seen } = sim.promises.state.traffic;
    sim.noise = { readFails: 1, moveRefused: 1 };
    const abort = sim.start("abort");
    await sim.until(() => sim.promises.state.switch?.purpose === "back" && sim.promises.state.traffic.tries > 0);
    expect(sim.promises.state.traffic.seen).toEqual(seen);
    sim.noise = { readIsStale: 1, moveRefused: 1 };
    sim.scheduler.after(50, () => (sim.noise = { readIsStale: 1 }));

    expect([(await sim.finish(abort)).outcome, sim.cloud.serving()]).toEqual(["aborted", "v1"]);
  });

  test("is not waited out where the first read shows that the move back has not happened", async () => {
    const { result, tookMs } = await goBackThrough("moveForbidden", 0);

    expect(result.error.code).toBe("way-back-blocked");
    expect(tookMs).toBeLessThan(READ_LAG_MS / 2);
  });
});
