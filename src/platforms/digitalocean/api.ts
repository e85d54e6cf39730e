// The calls that cutover makes to DigitalOcean, and the parts of the replies that it reads.
import * as z from "zod";
import { CutoverError } from "../../contracts/errors.js";
import { retrying } from "../cloud/calls.js";
import type { Send } from "./http.js";

const PAGE_SIZE = 200;

const id = z.int().transform(String);

const droplet = z.object({
  id,
  status: z.string(),
  tags: z.array(z.string()),
  networks: z.object({ v4: z.array(z.object({ ip_address: z.string(), type: z.string() })).default([]) }),
});

const reservedIp = z.object({
  ip: z.string(),
  region: z.object({ slug: z.string() }),
  droplet: z.object({ id }).nullish(),
  locked: z.boolean().default(false),
});

const actionReply = z.object({ action: z.object({ id, status: z.string() }) }).transform((reply) => reply.action);

const links = z.object({ pages: z.object({ next: z.string().optional() }).optional() }).optional();

export type Droplet = z.output<typeof droplet>;
export type ReservedIp = z.output<typeof reservedIp>;
export type Action = z.output<typeof actionReply>;

/** Null stands for "not found". Everything is retried, apart from `assign` and `action`. */
export class DigitalOceanApi {
  constructor(private readonly send: Send) {}

  async droplet(dropletId: string, signal: AbortSignal): Promise<Droplet | null> {
    const reply = z.object({ droplet });
    return (await this.get(`/v2/droplets/${dropletId}`, "droplet:read", reply, signal))?.droplet ?? null;
  }

  droplets(query: { tag_name: string } | { type: "gpus" }, signal: AbortSignal): Promise<Droplet[]> {
    const page = z.object({ droplets: z.array(droplet), links }).transform((it) => ({ ...it, items: it.droplets }));
    return this.list("/v2/droplets", query, "droplet:read", page, signal);
  }

  /** Throws unless the token may see droplets. */
  async requireDropletScope(signal: AbortSignal): Promise<void> {
    await this.get("/v2/droplets?per_page=1", "droplet:read", z.object({ droplets: z.array(z.unknown()) }), signal);
  }

  async deleteDroplet(dropletId: string, signal: AbortSignal): Promise<void> {
    const call = { path: `/v2/droplets/${dropletId}`, scope: "droplet:delete", reply: null };
    await retrying(() => this.send({ method: "DELETE", ...call }, signal), signal);
  }

  async reservedIp(ip: string, signal: AbortSignal): Promise<ReservedIp | null> {
    const reply = z.object({ reserved_ip: reservedIp });
    return (await this.get(`/v2/reserved_ips/${ip}`, "reserved_ip:read", reply, signal))?.reserved_ip ?? null;
  }

  reservedIps(signal: AbortSignal): Promise<ReservedIp[]> {
    const page = z
      .object({ reserved_ips: z.array(reservedIp), links })
      .transform((it) => ({ ...it, items: it.reserved_ips }));
    return this.list("/v2/reserved_ips", {}, "reserved_ip:read", page, signal);
  }

  assign(ip: string, dropletId: string, signal: AbortSignal): Promise<Action | null> {
    const body = { type: "assign", droplet_id: Number(dropletId) };
    const path = `/v2/reserved_ips/${ip}/actions`;
    return this.send({ method: "POST", path, scope: "reserved_ip:update", body, reply: actionReply }, signal);
  }

  action(ip: string, actionId: string, signal: AbortSignal): Promise<Action | null> {
    const path = `/v2/reserved_ips/${ip}/actions/${actionId}`;
    return this.send({ method: "GET", path, scope: "reserved_ip:read", reply: actionReply }, signal);
  }

  private get<T>(path: string, scope: string, reply: z.ZodType<T>, signal: AbortSignal): Promise<T | null> {
    return retrying(() => this.send({ method: "GET", path, scope, reply }, signal), signal);
  }

  private async list<T>(
    path: string,
    query: Record<string, string>,
    scope: string,
    reply: z.ZodType<{ items: T[]; links?: z.output<typeof links> }>,
    signal: AbortSignal,
  ): Promise<T[]> {
    const items: T[] = [];
    // Pages are counted here: following the reply's link would send the token wherever it points.
    for (let page = 1; ; page++) {
      const search = new URLSearchParams({ ...query, per_page: String(PAGE_SIZE), page: String(page) });
      const found = await this.get(`${path}?${search.toString()}`, scope, reply, signal);
      if (!found) {
        const hint = "Check DIGITALOCEAN_API_URL, if it is set.";
        throw new CutoverError("cloud-error", `DigitalOcean answered GET ${path} with 404.`, { hint });
      }
      items.push(...found.items);
      if (!found.links?.pages?.next || found.items.length === 0) return items;
    }
  }
}
