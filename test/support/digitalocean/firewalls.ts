// The firewalls of a stand-in DigitalOcean account, and the tags that they need.
import { randomUUID } from "node:crypto";
import type { Network } from "../clouds/network.js";
import { NOT_FOUND, page, unprocessable, type Answer } from "./account.js";

interface NewFirewall {
  name: string;
  tags?: string[];
  droplet_ids?: number[];
  inbound_rules?: {
    protocol: string;
    ports: string;
    sources: { addresses?: string[]; load_balancer_uids?: string[] };
  }[];
  outbound_rules?: { protocol: string; ports: string; destinations: { addresses: string[] } }[];
}

export class Firewalls {
  private readonly byId = new Map<string, NewFirewall & { id: string }>();
  private readonly tags = new Set<string>();

  constructor(
    private readonly network: Network,
    private readonly balancers: { all(): { id: string }[] },
  ) {}

  /** A droplet is open until a firewall covers it, and the rules of several add up. */
  enforce() {
    const isBalancer = (uid: string) => this.balancers.all().some(({ id }) => id === uid);
    for (const { id, created } of this.network.machines.values()) {
      const covering = this.all().filter(
        ({ tags, droplet_ids: ids }) =>
          ids?.includes(Number(id)) || tags?.some((tag) => (created.tags as string[])?.includes(tag)),
      );
      const openings = covering
        .flatMap(({ inbound_rules: rules = [] }) => rules.filter(({ protocol }) => protocol === "tcp"))
        .map(({ ports, sources }) => ({
          ports: ["0", "all"].includes(ports) ? "1-65535" : ports,
          from: sources.addresses ?? [],
          admitsBalancer: sources.load_balancer_uids?.some(isBalancer) ?? false,
        }));
      this.network.filter?.(id, covering.length > 0 ? openings : null);
    }
  }

  all() {
    return [...this.byId.values()];
  }

  reset() {
    this.byId.clear();
    this.tags.clear();
  }

  createTag(name: string): Answer {
    this.tags.add(name);
    return [201, { tag: { name } }];
  }

  tag(name: string): Answer {
    return this.tags.has(name) ? [200, { tag: { name } }] : NOT_FOUND;
  }

  deleteTag(name: string): Answer {
    return this.tags.delete(name) ? [204] : NOT_FOUND;
  }

  create(order: NewFirewall): Answer {
    if (!/^[a-z\d][a-z\d.-]+$/i.test(order.name)) return unprocessable("invalid name");
    const missing = order.tags?.find((tag) => !this.tags.has(tag));
    if (missing) return unprocessable(`tag ${missing} does not exist`);
    const firewall = { ...order, id: randomUUID(), status: "succeeded" };
    this.byId.set(firewall.id, firewall);
    return [202, { firewall }];
  }

  get(id: string): Answer {
    return this.byId.has(id) ? [200, { firewall: this.byId.get(id) }] : NOT_FOUND;
  }

  list(url: URL): Answer {
    return page(url, "firewalls", this.all());
  }

  delete(id: string): Answer {
    return this.byId.delete(id) ? [204] : NOT_FOUND;
  }
}
