// Runs one entry of the config's `analysis`: a Prometheus query, or the user's own function.
import * as z from "zod";
import type { AnalysisContext, Analyst, PrometheusQuery, Reading } from "../contracts/analysis.js";
import { messageOf } from "../contracts/errors.js";
import { parseJson } from "../system/attempts.js";
import { withinTimeLimit } from "../system/deadline.js";
import { excerpt } from "../system/printable.js";
import { exchange, type HttpReply } from "./exchange.js";

const READING_MS = 30_000;
const LONGEST_REASON = 300;

/** Prometheus writes infinity as "+Inf". */
const sample = z.tuple([z.number(), z.string()]).transform(([, text]) => Number(text.replace("Inf", "Infinity")));

const answer = z.object({
  status: z.literal("success"),
  data: z.union([
    z.object({ resultType: z.literal("scalar"), result: sample }).transform(({ result }) => [result]),
    z
      .object({ resultType: z.literal("vector"), result: z.array(z.object({ value: sample })) })
      .transform(({ result }) => result.map(({ value }) => value)),
    z.object({ resultType: z.string() }).transform(() => null),
  ]),
});

const refusal = z.object({ errorType: z.string(), error: z.string() });

function noVerdict(reason: string, fault?: Reading["fault"]): Reading {
  return { verdict: "inconclusive", value: null, reason: excerpt(reason, LONGEST_REASON), ...(fault && { fault }) };
}

/**
 * Every series must be within the bounds. If all are, the value shown is the highest, or the lowest if there is no
 * `max`.
 */
function compareWithBounds(values: number[], { min = -Infinity, max = Infinity }: PrometheusQuery): Reading {
  const outside = values.find((value) => value < min || value > max);
  if (outside !== undefined) return { verdict: "fail", value: outside, reason: `it gave ${outside}` };
  if (values.length === 0) return noVerdict("it gave no data");
  // NaN and infinity come from dividing by zero requests. They must not pass just because they cross no bound.
  const broken = values.find((value) => !Number.isFinite(value));
  if (broken !== undefined) return noVerdict(`it gave ${broken}`);
  const value = values.reduce((one, other) => (max < Infinity ? Math.max(one, other) : Math.min(one, other)));
  return { verdict: "pass", value, reason: null };
}

function readingFromReply({ status, body, fault }: HttpReply, query: PrometheusQuery): Reading {
  if (status === null || fault !== null) return noVerdict(`its server did not answer: ${fault ?? ""}`, "unreachable");
  const json = parseJson(body);
  const values = answer.safeParse(json).data?.data;
  if (values) return compareWithBounds(values, query);
  if (values === null) return noVerdict("it must give numbers for one instant, and not a range or text", "refused");
  const said = refusal.safeParse(json).data?.error ?? "that is not a reply of Prometheus's API";
  const isTransient = status >= 500 || [408, 422, 429].includes(status);
  return noVerdict(`its server answered ${status}: ${said}`, isTransient ? "unreachable" : "refused");
}

async function askPrometheus(query: PrometheusQuery, context: AnalysisContext, signal: AbortSignal): Promise<Reading> {
  const text: unknown = typeof query.query === "string" ? query.query : query.query(context);
  if (typeof text !== "string") return noVerdict("its `query` returned no text", "refused");
  const url = new URL(query.prometheus);
  url.searchParams.set("query", text);
  const login = Buffer.from(decodeURIComponent(`${url.username}:${url.password}`)).toString("base64");
  const protocol = url.protocol === "https:" ? "https" : "http";
  const request = {
    ...{ kind: "http" as const, name: query.name, method: "GET", timeoutMs: READING_MS },
    path: `${url.pathname.replace(/(\/api\/v1(\/query)?)?\/*$/, "")}/api/v1/query${url.search}`,
    headers: { ...(url.username && { authorization: `Basic ${login}` }), ...query.headers },
  };
  const server = {
    protocol,
    ip: url.hostname.replace(/^\[|\]$/g, ""),
    port: Number(url.port || (protocol === "https" ? 443 : 80)),
  } as const;
  return readingFromReply(await exchange(request, server, signal), query);
}

export const analyst: Analyst = {
  async read(query, context, signal) {
    try {
      if (!("run" in query)) return await askPrometheus(query, context, signal);
      const result = await withinTimeLimit(
        READING_MS,
        signal,
        async (own) => await query.run({ ...context, signal: own }),
      );
      if (typeof result !== "boolean") return noVerdict("it returned neither true nor false");
      return { verdict: result ? "pass" : "fail", value: null, reason: result ? null : "it returned false" };
    } catch (error) {
      signal.throwIfAborted();
      return noVerdict(`it threw: ${messageOf(error)}`, "run" in query ? "unreachable" : "refused");
    }
  },
};
