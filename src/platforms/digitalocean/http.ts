// One request to DigitalOcean's API, with the token and endpoint that Pulumi's provider also reads.
import * as z from "zod";
import { codeOf } from "../../contracts/errors.js";
import { formatDuration } from "../../system/durations.js";
import { registerSecret } from "../../system/secrets.js";
import { CloudFault, noReply, withinTimeLimit } from "../cloud/calls.js";
import { transportFor, type Response } from "./transport.js";

export interface ApiCall<T> {
  method: "GET" | "POST" | "DELETE";
  path: string;
  /** What a token needs for it. */
  scope: string;
  body?: object;
  reply: z.ZodType<T>;
}

/** Resolves to null for a 404. */
export type Send = <T>(call: ApiCall<T>, signal: AbortSignal) => Promise<T | null>;

interface Reply {
  status: number;
  headers: Response["headers"];
  json: unknown;
}

const errorBody = z.object({ message: z.string() });

function parseJson(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

function rateLimitWaitMs({ headers }: Reply): number {
  // `ratelimit-reset` is a time of day, so it is compared with the server's clock and not with ours.
  const now = Date.parse(String(headers.date)) || Date.now();
  const waits = [Number(headers["retry-after"]) * 1000, Number(headers["ratelimit-reset"]) * 1000 - now];
  return Math.max(1000, waits.find(Number.isFinite) ?? 0);
}

function faultOf(reply: Reply, action: string, scope: string): CloudFault {
  const { status } = reply;
  const said = errorBody.safeParse(reply.json).data?.message.replace(/\.$/, "");
  const message = `DigitalOcean answered ${action} with ${status}${said ? `: ${said}` : ""}.`;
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

export function connect(env: NodeJS.ProcessEnv): Send {
  const token = (env.DIGITALOCEAN_TOKEN || env.DIGITALOCEAN_ACCESS_TOKEN)?.trim();
  const endpoint = env.DIGITALOCEAN_API_URL || "https://api.digitalocean.com";
  if (token) registerSecret(token);
  const transport = transportFor(env);

  async function exchange({ method, path, body }: ApiCall<unknown>, url: URL, signal: AbortSignal): Promise<Reply> {
    const reply = await transport(new URL(path, url), {
      method,
      signal,
      headers: { authorization: `Bearer ${token ?? ""}`, "content-type": "application/json", "user-agent": "cutover" },
      body: body && JSON.stringify(body),
    });
    return { status: reply.status, headers: reply.headers, json: parseJson(reply.body) };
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
    const reply = await withinTimeLimit((limit) => exchange(call, new URL(endpoint), limit), signal).catch(
      (error: unknown) => {
        signal.throwIfAborted();
        throw noReply("DigitalOcean", action, error, codeOf(error));
      },
    );
    // A 404 without the API's own error body is a proxy's or a wrong endpoint's, and does not mean "gone".
    if (reply.status === 404 && errorBody.safeParse(reply.json).success) return null;
    if (reply.status >= 300) throw faultOf(reply, action, call.scope);
    const parsed = call.reply.safeParse(reply.json);
    if (parsed.success) return parsed.data;
    throw noReply("DigitalOcean", action, "its reply was not in the documented form", undefined);
  };
}
