// The load balancers of a stand-in DigitalOcean account. A droplet gets traffic only once it has passed the health checks.
import { randomUUID } from "node:crypto";
import type { Machine } from "../clouds/machine.js";
import type { Network } from "../clouds/network.js";
import { anyOf, startProxy, statusOf } from "../clouds/proxy.js";
import type { Listener } from "../clouds/sockets.js";
import { DEFAULT_VPC, NOT_FOUND, page, regionJson, unprocessable, type Answer } from "./account.js";

const MOST_IDS = 10;
const HEALTH = { protocol: "http", port: 80, check_interval_seconds: 10, healthy_threshold: 3, unhealthy_threshold: 5 };

const tagsOf = (machine: Machine) => (machine.created.tags ??= []) as string[];

/**
 * Whether a droplet can take the balancer's traffic. None has the route that a network balancer needs, speaks the PROXY
 * protocol, or listens on a second port.
 */
async function canJoin(balancer, machine: Machine, { port, balancerSource }: Network): Promise<boolean> {
  const { type, enable_proxy_protocol: hasProxyProtocol, vpc_uuid: vpc, health_check: check } = balancer;
  if (type !== "REGIONAL" || hasProxyProtocol || check.port !== port) return false;
  if ((machine.created.vpc_uuid ?? DEFAULT_VPC) !== vpc || check.protocol === "https") return false;
  return check.protocol === "tcp" || ((await statusOf(machine, port, check.path ?? "/", balancerSource)) ?? 500) < 400;
}

export class Balancers {
  private readonly byId = new Map<string, { json; listener: Listener; joinedAt: Map<string, number> }>();

  constructor(
    private readonly network: Network,
    private readonly settings: { admitsDroplets: boolean },
  ) {}

  all() {
    return [...this.byId.keys()].map((id) => this.jsonOf(id));
  }

  async reset() {
    for (const id of [...this.byId.keys()]) await this.delete(id);
  }

  async create(order): Promise<Answer> {
    if (order.tag && order.droplet_ids?.length) return unprocessable("tag and droplet_ids cannot be combined");
    const [id, ip, [rule]] = [randomUUID(), this.network.balancerHost(), order.forwarding_rules];
    const health_check = { ...HEALTH, ...order.health_check };
    const json = {
      droplet_ids: [],
      ...{ tag: "", type: "REGIONAL", network: "EXTERNAL", vpc_uuid: DEFAULT_VPC },
      ...order,
      id,
      ip,
      status: "active",
      region: regionJson(order.region),
      health_check,
    };
    const joinedAt = new Map<string, number>(json.droplet_ids.map((member) => [String(member), -Infinity]));
    const joinMs = health_check.check_interval_seconds * health_check.healthy_threshold * 1000;
    const listener = await startProxy(ip, rule.entry_port, this.network.balancerSource, () => {
      const isIn = (one: Machine) =>
        one.state === "running" && performance.now() - (joinedAt.get(one.id) ?? -Infinity) >= joinMs;
      const machine = anyOf(this.membersOf(json).filter(isIn));
      return machine ? { machine, port: rule.target_port } : null;
    });
    this.byId.set(id, { json, listener, joinedAt });
    return [202, { load_balancer: this.jsonOf(id) }];
  }

  /** From now on the test's runner cannot connect to any of them, as if it were outside their VPC. */
  async cutOff() {
    for (const { listener } of this.byId.values()) await listener.close();
  }

  get(id: string): Answer {
    return this.byId.has(id) ? [200, { load_balancer: this.jsonOf(id) }] : NOT_FOUND;
  }

  list(url: URL): Answer {
    return page(url, "load_balancers", this.all());
  }

  async delete(id: string): Promise<Answer> {
    await this.byId.get(id)?.listener.close();
    return this.byId.delete(id) ? [204] : NOT_FOUND;
  }

  async changeDroplets(id: string, ids: number[], isAdding: boolean): Promise<Answer> {
    const { json } = this.byId.get(id) ?? {};
    if (!json || (isAdding && ids.some((one) => !this.network.machines.has(String(one))))) return NOT_FOUND;
    if (json.tag) return unprocessable("Droplets cannot be added to a load balancer that has a tag.");
    const after = [...this.jsonOf(id).droplet_ids.filter((one) => !ids.includes(one)), ...(isAdding ? ids : [])];
    if (after.length > MOST_IDS) return unprocessable(`A load balancer takes at most ${MOST_IDS} droplet ids.`);
    json.droplet_ids = after;
    for (const one of isAdding ? ids : []) await this.admit(id, this.network.machines.get(String(one)));
    return [204];
  }

  async changeTags(tag: string, resources: { resource_id: string }[], isAdding: boolean): Promise<Answer> {
    const machines = resources.map(({ resource_id: id }) => this.network.machines.get(id));
    if (machines.includes(undefined)) return NOT_FOUND;
    for (const machine of machines.filter((one) => tagsOf(one).includes(tag) !== isAdding)) {
      machine.created.tags = isAdding ? [...tagsOf(machine), tag] : tagsOf(machine).filter((one) => one !== tag);
      for (const [id, { json }] of this.byId) if (json.tag === tag && isAdding) await this.admit(id, machine);
    }
    return [204];
  }

  private async admit(id: string, machine: Machine) {
    const { json, joinedAt } = this.byId.get(id);
    const mayJoin = this.settings.admitsDroplets || (joinedAt.get(machine.id) ?? Infinity) < Infinity;
    joinedAt.set(machine.id, Infinity);
    if (mayJoin && (await canJoin(json, machine, this.network))) joinedAt.set(machine.id, performance.now());
  }

  private membersOf({ tag, droplet_ids: ids }): Machine[] {
    return [...this.network.machines.values()].filter((one) =>
      tag ? tagsOf(one).includes(tag) : ids.includes(Number(one.id)),
    );
  }

  private jsonOf(id: string) {
    const { json } = this.byId.get(id);
    return { ...json, droplet_ids: this.membersOf(json).map((machine) => Number(machine.id)) };
  }
}
