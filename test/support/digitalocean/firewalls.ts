// The firewalls of a stand-in DigitalOcean account, and the tags that they need. They are kept, and filter nothing.
import { randomUUID } from "node:crypto";
import { NOT_FOUND, page, unprocessable, type Answer } from "./account.js";

interface NewFirewall {
  name: string;
  tags?: string[];
  inbound_rules?: { protocol: string; ports: string; sources: { addresses: string[] } }[];
  outbound_rules?: { protocol: string; ports: string; destinations: { addresses: string[] } }[];
}

export class Firewalls {
  private readonly byId = new Map<string, NewFirewall & { id: string }>();
  private readonly tags = new Set<string>();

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
