// DigitalOcean's API: how one request is sent, and then the calls that cutover makes and what it reads of the replies.
import type { Dispatcher } from "undici";
import * as z from "zod";
import { CutoverError, messageOf } from "../../contracts/errors.js";
import { parseJson } from "../../system/attempts.js";
import { withinTimeLimit } from "../../system/deadline.js";
import { formatDuration } from "../../system/durations.js";
import { proxyUrl } from "../../system/proxy-url.js";
import { registerSecret } from "../../system/secrets.js";
import { CALL_TIMEOUT_MS, CloudFault, foreignReply, noReply, retrying } from "../cloud.js";

interface ApiCall<T> {
  method: "GET" | "POST" | "DELETE";
  path: string;
  /** What a token needs for it. */
  scope: string;
  body?: object;
  /** The body of a success. Null where that has none, and status 204. */
  reply: z.ZodType<T> | null;
}

/** Resolves to null for the API's own 404, and for a success with no body. */
type Send = <T>(call: ApiCall<T>, signal: AbortSignal) => Promise<T | null>;

interface Reply {
  status: number;
  headers: Dispatcher.ResponseData["headers"];
  json: unknown;
}

/** Many gateways send a `message` too. The API's `id` is a word, such as "not_found". */
const errorBody = z.object({ id: z.string().regex(/^[a-z_ -]+$/i), message: z.string() });
/** A proxy refused to open a tunnel. undici gives its status only in the message, under the code of any abort. */
const NO_TUNNEL = /^Proxy response \((4\d\d)\)/;

function rateLimitWaitMs({ headers }: Reply): number {
  // `ratelimit-reset` is a time of day, so it is compared with the server's clock and not with ours.
  const now = Date.parse(String(headers.date)) || Date.now();
  const waits = [Number(headers["retry-after"]) * 1000, Number(headers["ratelimit-reset"]) * 1000 - now];
  return Math.max(1000, waits.find(Number.isFinite) ?? 0);
}

function faultOf(reply: Reply, said: string, action: string, scope: string): CloudFault {
  const { status } = reply;
  const message = `DigitalOcean answered ${action} with ${status}${said ? `: ${said.replace(/\.$/, "")}` : ""}.`;
  if (status === 401 || status === 403) {
    const hint = `Set DIGITALOCEAN_TOKEN to a token that has not expired and has the scope ${scope}.`;
    return new CloudFault("cloud-denied", `${message} It needs a valid token with the scope ${scope}.`, { hint });
  }
  if (status === 429) {
    const retryAfterMs = rateLimitWaitMs(reply);
    const hint = `The token is over its rate limit. Run the command again in ${formatDuration(retryAfterMs)}.`;
    return new CloudFault("cloud-rate-limit", message, { hint, transient: true, retryAfterMs });
  }
  // 422 is how a pending event on the droplet or the IP shows.
  const transient = status >= 500 || [408, 409, 422].includes(status);
  const hint = transient ? "Run the command again." : "Check DIGITALOCEAN_API_URL, if it is set.";
  return new CloudFault("cloud-error", message, { hint, transient, mayHaveActed: status >= 500 });
}

/** Reads the token, the endpoint and the proxy from the variables that Pulumi's provider also reads. */
export function connect(env: NodeJS.ProcessEnv): Send {
  const token = (env.DIGITALOCEAN_TOKEN || env.DIGITALOCEAN_ACCESS_TOKEN)?.trim();
  const endpoint = env.DIGITALOCEAN_API_URL || "https://api.digitalocean.com";
  if (token) registerSecret(token);
  let agent: Dispatcher | undefined;

  async function exchange({ method, path, body }: ApiCall<unknown>, signal: AbortSignal): Promise<Reply> {
    const { EnvHttpProxyAgent } = await import("../../system/undici.js");
    // Only HTTPS goes through a proxy, in a tunnel. With plain HTTP the proxy would see the token.
    const httpsProxy = endpoint.startsWith("https:") ? proxyUrl("https", env) : "";
    agent ??= new EnvHttpProxyAgent({ httpProxy: "", httpsProxy, noProxy: env.no_proxy ?? env.NO_PROXY });
    const reply = await agent.request({
      ...{ origin: new URL(endpoint).origin, method, path, signal },
      headers: { authorization: `Bearer ${token ?? ""}`, "content-type": "application/json", "user-agent": "cutover" },
      body: body && JSON.stringify(body),
    });
    return { status: reply.statusCode, headers: reply.headers, json: parseJson(await reply.body.text()) };
  }

  return async (call, signal) => {
    if (!token || !/^[!-~]+$/.test(token)) {
      const message = `DIGITALOCEAN_TOKEN ${token ? "has spaces or other characters that no token has" : "is not set"}.`;
      const hint = "Create a token at https://cloud.digitalocean.com/account/api/tokens, and set it.";
      throw new CloudFault("no-credentials", message, { hint, outcome: "invalid" });
    }
    if (!/^https?:\/\//.test(endpoint) || !URL.canParse(endpoint)) {
      const hint = "Correct it, or unset it.";
      throw new CloudFault("invalid-config", "DIGITALOCEAN_API_URL is not a URL.", { hint, outcome: "invalid" });
    }
    const action = `${call.method} ${call.path.replace(/\?.*/, "")}`;
    const sending = withinTimeLimit(CALL_TIMEOUT_MS, signal, (limit) => exchange(call, limit));
    const reply = await sending.catch((error: unknown) => {
      signal.throwIfAborted();
      const refusal = NO_TUNNEL.exec(messageOf(error))?.[1];
      if (refusal) throw foreignReply("DigitalOcean", action, Number(refusal));
      throw noReply("DigitalOcean", action, error);
    });
    const { status, json } = reply;
    const refusal = status >= 400 ? errorBody.safeParse(json).data : undefined;
    if (refusal && status === 404) return null;
    if (refusal) throw faultOf(reply, refusal.message, action, call.scope);
    if (!call.reply && status === 204) return null;
    const parsed = status < 300 ? call.reply?.safeParse(json) : undefined;
    if (parsed?.success) return parsed.data;
    throw foreignReply("DigitalOcean", action, status);
  };
}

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

const firewall = z.object({ id: z.string(), name: z.string() });

const balancer = z.object({
  id: z.string(),
  name: z.string(),
  ip: z.string().default(""),
  status: z.string(),
  type: z.string().default("REGIONAL"),
  region: z.object({ slug: z.string() }).nullish(),
  tag: z
    .string()
    .regex(/^[\w:-]*$/)
    .nullish(),
  droplet_ids: z.array(id).nullish(),
  forwarding_rules: z.array(z.object({ entry_port: z.int(), target_port: z.int() })).default([]),
  health_check: z
    .object({ check_interval_seconds: z.int().default(10), healthy_threshold: z.int().default(3) })
    .prefault({}),
  sticky_sessions: z.object({ type: z.string().default("none") }).nullish(),
});

const actionReply = z.object({ action: z.object({ id, status: z.string() }) }).transform((reply) => reply.action);

const links = z.object({ pages: z.object({ next: z.string().optional() }).optional() }).optional();

export type Droplet = z.output<typeof droplet>;
export type ReservedIp = z.output<typeof reservedIp>;
export type Balancer = z.output<typeof balancer>;
type Firewall = z.output<typeof firewall>;
export type Action = z.output<typeof actionReply>;

/** Null stands for "not found". Everything is retried, apart from `assign`, `action` and `changeMembers`. */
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

  firewalls(signal: AbortSignal): Promise<Firewall[]> {
    const page = z
      .object({ firewalls: z.array(firewall).nullable(), links })
      .transform((it) => ({ ...it, items: it.firewalls ?? [] }));
    return this.list("/v2/firewalls", {}, "firewall:read", page, signal);
  }

  async deleteFirewall(firewallId: string, signal: AbortSignal): Promise<void> {
    const call = { path: `/v2/firewalls/${encodeURIComponent(firewallId)}`, scope: "firewall:delete", reply: null };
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

  async balancer(balancerId: string, signal: AbortSignal): Promise<Balancer | null> {
    const reply = z.object({ load_balancer: balancer });
    return (
      (await this.get(`/v2/load_balancers/${balancerId}`, "load_balancer:read", reply, signal))?.load_balancer ?? null
    );
  }

  balancers(signal: AbortSignal): Promise<Balancer[]> {
    const page = z
      .object({ load_balancers: z.array(balancer).nullable(), links })
      .transform((it) => ({ ...it, items: it.load_balancers ?? [] }));
    return this.list("/v2/load_balancers", {}, "load_balancer:read", page, signal);
  }

  async deleteBalancer(balancerId: string, signal: AbortSignal): Promise<void> {
    const call = { path: `/v2/load_balancers/${balancerId}`, scope: "load_balancer:delete", reply: null };
    await retrying(() => this.send({ method: "DELETE", ...call }, signal), signal);
  }

  /** POST adds droplets, and DELETE removes them. Unlike a PUT of the balancer, neither touches its settings. */
  async changeMembers(method: "POST" | "DELETE", of: Balancer, ids: string[], signal: AbortSignal): Promise<void> {
    const call = of.tag
      ? {
          path: `/v2/tags/${of.tag}/resources`,
          scope: `${method === "POST" ? "tag:create" : "tag:delete"} and droplet:update`,
          body: { resources: ids.map((dropletId) => ({ resource_id: dropletId, resource_type: "droplet" })) },
        }
      : {
          path: `/v2/load_balancers/${of.id}/droplets`,
          scope: "load_balancer:update",
          body: { droplet_ids: ids.map(Number) },
        };
    await this.send({ method, ...call, reply: null }, signal);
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
