// A load balancer: its truth, and the router that drives it. Its traffic lags its API, and changes land late or in part.
import type { Analyst } from "../../../src/contracts/analysis.js";
import { CutoverError } from "../../../src/contracts/errors.js";
import type { Router } from "../../../src/contracts/platform.js";
import { READ_LAG_MS } from "./cloud.js";
import type { Service } from "./outages.js";
import { LATEST_EFFECT_MS, sendMove } from "./platform.js";
import type { Process } from "./process.js";
import { FLAKY_RATE, requestsSince, type Mark } from "./requests.js";
import type { Simulation } from "./simulation.js";

export const BALANCER_NOISES = [
  "trafficLags",
  "changeIsPartial",
  "rewriteIsLate",
  "rewriteFails",
  "drainIsSlow",
  "queryFails",
];

/** Less than `drain`, as the docs ask. */
const TRAFFIC_LAG_MS = 250;

export const STEPS = {
  none: [],
  timed: [
    { weight: 10, forMs: 1000 },
    { weight: 50, forMs: 1000 },
  ],
  paused: [
    { weight: 10, forMs: 1000 },
    { weight: 25, forMs: null },
    { weight: 75, forMs: 600 },
  ],
};

/** By a pool's name where the balancer weighs in percent, and else by a machine's id. */
type Weights = Record<string, number>;

export class Balancer {
  weights: Weights = {};
  /** If set, the only port on which it answers. */
  port?: number;
  pools = new Map<string, { machines: string[]; marks: Mark[]; drainedAt?: number }>();
  /** Visitors' requests in each millisecond. */
  load = 4;
  /** The share of real requests that a version fails, while it passes its checks. */
  readonly errorRates: Record<string, number> = {};
  /** What the router declares. */
  countLagMs = 0;
  /** While this is false, a machine that is added for the first time is listed, and never gets a request. */
  admits = true;
  /** If set, the traffic follows every change this late. */
  lagMs?: number;
  /** Each marked request that has arrived, as "<marker> <machine>". */
  readonly markers = new Set<string>();
  private readonly neverJoined = new Set<string>();
  readonly inFlight: Weights[] = [];
  private before = { weights: {}, readUntil: -Infinity, trafficUntil: -Infinity };
  private countedUntil = 0;

  constructor(
    readonly kind: "percent" | "machines",
    private readonly simulation: Simulation,
  ) {}

  continueFrom({ weights, pools, countedUntil }: Balancer): void {
    Object.assign(this, structuredClone({ weights, pools, countedUntil }));
  }

  machinesIn(weights: Weights): string[] {
    const named = Object.keys(weights).filter((key) => weights[key] > 0);
    const ids = this.kind === "percent" ? named.flatMap((name) => this.pools.get(name)?.machines ?? []) : named;
    return ids.filter((id) => this.simulation.cloud.machines.has(id));
  }

  /** The machines that have a share, or still get requests. */
  receivers(): string[] {
    return [...new Set([...this.machinesIn(this.weights), ...this.machinesIn(this.inEffect())])];
  }

  set(weights: Weights): void {
    const { scheduler, cloud } = this.simulation;
    this.countVisitors();
    const trafficUntil = scheduler.now + (this.lagMs ?? (this.simulation.chance("trafficLags") ? TRAFFIC_LAG_MS : 0));
    for (const id of this.admits ? [] : this.machinesIn(weights))
      if (cloud.machines.get(id).heldSince === null) this.neverJoined.add(id);
    this.before = { weights: this.weights, readUntil: scheduler.now + READ_LAG_MS, trafficUntil };
    this.weights = weights;
    this.simulation.trace(`the weights are ${JSON.stringify(weights)}`);
    for (const id of this.machinesIn(weights)) cloud.machines.get(id).heldSince ??= scheduler.now;
  }

  read(isStale = false): Weights {
    const weights =
      isStale && this.simulation.scheduler.now < this.before.readUntil ? this.before.weights : this.weights;
    const exists = (key: string) => this.kind === "percent" || this.simulation.cloud.machines.has(key);
    const shared = Object.entries(weights).filter(([key, weight]) => weight > 0 && exists(key));
    const total = shared.reduce((sum, [, weight]) => sum + weight, 0);
    return Object.fromEntries(shared.map(([key, weight]) => [key, (100 * weight) / total]));
  }

  /** Each version's share, in percent. */
  versions(): Record<string, number> {
    const shares = {};
    for (const [id, share] of this.spread(this.weights)) {
      const { version } = this.simulation.cloud.machines.get(id);
      shares[version] = (shares[version] ?? 0) + share;
    }
    return Object.fromEntries(
      Object.entries<number>(shares).map(([version, share]) => [version, Math.round(100 * share)]),
    );
  }

  /** The machine that one request goes to. */
  pick(): string | null {
    let left = this.simulation.scheduler.random();
    return this.spread(this.inEffect()).find(([, share]) => (left -= share) < 0)?.[0] ?? null;
  }

  countRequests(id: string | null, requests: number, errorRate: number): void {
    const pool = [...this.pools.values()].find(({ machines }) => machines.includes(id));
    const [, all = 0, errors = 0] = pool?.marks.at(-1) ?? [];
    pool?.marks.push([this.simulation.scheduler.now, all + requests, errors + requests * errorRate]);
  }

  countVisitors(): void {
    const { scheduler, cloud } = this.simulation;
    for (const [id, share] of this.spread(this.inEffect())) {
      const machine = cloud.machines.get(id);
      const rate =
        cloud.answer(machine, "address") === null
          ? 1
          : (this.errorRates[machine.version] ?? (machine.version.startsWith("flaky") ? FLAKY_RATE : 0));
      this.countRequests(id, (scheduler.now - this.countedUntil) * this.load * share, rate);
    }
    this.countedUntil = scheduler.now;
  }

  private inEffect(): Weights {
    return this.simulation.scheduler.now < this.before.trafficUntil ? this.before.weights : this.weights;
  }

  /** Health checks take a dead machine out, unless its whole group is dead. */
  private spread(weights: Weights): [id: string, share: number][] {
    const groups =
      this.kind === "percent" ? Object.entries(weights).map(([name, weight]) => ({ [name]: weight })) : [weights];
    const weightOf = (group: Weights) => Object.values(group).reduce((sum, weight) => sum + weight, 0);
    return groups.flatMap((group) => {
      const all = this.machinesIn(group).filter((id) => !this.neverJoined.has(id));
      const alive = all.filter((id) => this.simulation.cloud.machines.get(id).ailment !== "dead");
      const serving = alive.length > 0 ? alive : all;
      return serving.map((id) => [id, weightOf(group) / weightOf(weights) / serving.length] as [string, number]);
    });
  }
}

export function connectBalancer(simulation: Simulation, process: Process, floating: Router): Router {
  const { cloud, scheduler, promises, outages } = simulation;
  const { balancer } = cloud;
  const unreachable = () => new CutoverError("cloud-unreachable", "The cloud did not answer.", { transient: true });

  async function ask(service: Service, signal: AbortSignal): Promise<void> {
    if (outages.of(service)) await outages.meet(service, process, signal);
    await process.sleep(scheduler.between(1, 10), signal);
    if (simulation.chance("readFails")) throw unreachable();
  }

  /** `change` is applied to the weights as they are when it lands. */
  function landLate(intent: Weights, change: () => void): void {
    balancer.inFlight.push(intent);
    scheduler.after(scheduler.between(1, LATEST_EFFECT_MS), () => {
      balancer.inFlight.splice(balancer.inFlight.indexOf(intent), 1);
      change();
    });
  }

  function land(weights: Weights): void {
    const isKnown = (key: string) => balancer.kind === "machines" || balancer.pools.has(key);
    if (cloud.addressStack !== null && Object.keys(weights).every(isKnown)) balancer.set(weights);
  }

  function send(intent: Weights, weightsThen: () => Weights) {
    const before = balancer.read();
    const after = Object.keys(intent).filter((key) =>
      balancer.kind === "percent" ? intent[key] > (before[key] ?? 0) : !(key in before),
    );
    for (const id of balancer.machinesIn(Object.fromEntries(after.map((key) => [key, 1]))))
      promises.onShare(process, id);
    process.justPassed.clear();
    if (simulation.chance("moveForbidden")) return { outcome: "refused", reason: "403", retryAfterMs: null };
    if (simulation.chance("moveRefused")) return { outcome: "refused", reason: "429", retryAfterMs: 300 };
    if (simulation.chance("moveVanishes")) return { outcome: "unknown", reason: "timed out" };
    if (simulation.chance("moveIsLate")) {
      landLate(intent, () => land(weightsThen()));
      return { outcome: "unknown", reason: "still in progress" };
    }
    land(weightsThen());
    simulation.log.push(
      `share ${Object.entries(balancer.versions())
        .map((entry) => entry.join(":"))
        .join(" ")}`,
    );
    return simulation.chance("moveLosesReply")
      ? { outcome: "unknown", reason: "connection reset" }
      : { outcome: "done" };
  }

  /** As an ALB does it, by writing all the weights that it has just read. */
  async function rewrite(name: string, change: () => void): Promise<void> {
    const weights = { ...balancer.weights };
    await process.effect(name, () => {
      if (simulation.chance("rewriteFails")) throw unreachable();
      if (!simulation.chance("rewriteIsLate")) return change();
      landLate(weights, () => land(weights));
      throw unreachable();
    });
  }

  const common = {
    ...floating,
    async read(_, signal) {
      await ask("holder", signal);
      return balancer.read(simulation.chance("readIsStale"));
    },
  };

  const byMachine = {
    ...common,
    can: { weights: "machines", drain: false, counters: false },
    async route({ targets, handover }, signal) {
      const wanted = Object.fromEntries(targets.flatMap(({ machines }) => machines.map(({ id }) => [id, 1])));
      const joining = Object.keys(wanted).filter((id) => !(id in balancer.weights));
      const leaving = Object.keys(balancer.weights).filter((id) => !(id in wanted));
      if (joining.length > 0) {
        const added = Object.fromEntries(
          joining.slice(0, simulation.chance("changeIsPartial") ? 1 : undefined).map((id) => [id, 1]),
        );
        const answer = await sendMove(simulation, process, signal, () =>
          send(added, () => ({ ...balancer.weights, ...added })),
        );
        if (answer.outcome !== "done") return answer;
        if (Object.keys(added).length < joining.length) return { outcome: "unknown", reason: "answered 500" };
      }
      if (joining.length + leaving.length === 0) return { outcome: "done" };
      let isAnswering = false;
      for (let tries = 0; tries < 60 && !isAnswering; tries++)
        isAnswering = await handover.isAnswering(signal, HEALTH_CHECK);
      if (!isAnswering && !handover.isWayBack) return { outcome: "unknown", reason: "none has answered" };
      if (leaving.length === 0) return { outcome: "done" };
      const without = () =>
        Object.fromEntries(Object.entries(balancer.weights).filter(([id]) => !leaving.includes(id)));
      // It comes after a wait, so it may be sent just after the lease has run out, like a move that is late.
      const answer = await sendMove(simulation, process, signal, () => send({}, without), false);
      return answer.outcome === "refused" && joining.length > 0
        ? { outcome: "unknown", reason: answer.reason }
        : answer;
    },
  };

  const byPercent = {
    ...common,
    can: { weights: "percent", drain: true, counters: true },
    rewritesWeights: true,
    countLagMs: balancer.countLagMs,
    route({ targets }, signal) {
      const weights = Object.fromEntries(targets.map(({ name, percent }) => [name, percent]));
      const isAttached = () => targets.every(({ name }) => balancer.pools.has(name));
      const missing = { outcome: "refused", reason: "no such group", retryAfterMs: null };
      return sendMove(simulation, process, signal, () => (isAttached() ? send(weights, () => weights) : missing));
    },
    async attach({ pool: { name, machines } }, signal) {
      await ask("move", signal);
      if (balancer.pools.has(name)) {
        const dead = machines.find(({ id }) => !cloud.machines.has(id) || cloud.machines.get(id).ailment === "dead");
        return dead ? `${dead.id} is unhealthy` : simulation.failing.has("attach") ? "it is unhealthy" : null;
      }
      await rewrite("attach", () => balancer.pools.set(name, { machines: machines.map(({ id }) => id), marks: [] }));
      return "it has just been added";
    },
    async detach({ pool: { name }, isFinal }, signal) {
      await ask("move", signal);
      const pool = balancer.pools.get(name);
      if (!pool) return null;
      if (!isFinal && balancer.weights[name] > 0) throw new CutoverError("has-address", "It still has a share.");
      await process.effect("deregister", () => {
        promises.onDetach(process, pool.machines);
        pool.drainedAt ??= scheduler.now + (simulation.chance("drainIsSlow") ? 4000 : 100);
      });
      if (!isFinal && scheduler.now < pool.drainedAt) return "it is draining";
      await rewrite("detach", () => {
        balancer.pools.delete(name);
        if (name in balancer.weights)
          balancer.set(Object.fromEntries(Object.entries(balancer.weights).filter(([key]) => key !== name)));
      });
      return null;
    },
    async count({ pool, ...query }, signal) {
      await ask("logs", signal);
      if (simulation.failing.has("counting")) throw new CutoverError("cloud-denied", "The cloud refused.");
      balancer.countVisitors();
      return { ...requestsSince(balancer.pools.get(pool.name)?.marks ?? [], scheduler.now, query), hasProbes: true };
    },
  };
  return balancer.kind === "percent" ? byPercent : byMachine;
}

const HEALTH_CHECK = { protocol: "http", port: 80, path: "/up", statusBelow: 400 } as const;

export const QUERY = { name: "latency", prometheus: "http://prometheus.test", query: "latency", max: 1 };

/** A version that starts with "slow" is out of bounds. */
export function connectAnalyst(simulation: Simulation, process: Process): Analyst {
  return {
    async read(_, { version }, signal) {
      await process.sleep(simulation.failing.has("hang query") ? 30_000 : 5, signal);
      if (simulation.chance("queryFails") || simulation.failing.has("hang query"))
        return { verdict: "inconclusive", value: null, reason: "its server did not answer", fault: "unreachable" };
      if (simulation.failing.has("query")) return { verdict: "inconclusive", value: null, reason: "it gave no data" };
      return version.startsWith("slow")
        ? { verdict: "fail", value: 3, reason: "it gave 3" }
        : { verdict: "pass", value: 0.5, reason: null };
    },
  };
}
