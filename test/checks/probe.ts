import type { ServerResponse } from "node:http";
import { prober } from "../../src/checks/prober.js";
import { checksSchema } from "../../src/config/checks.js";
import type { CheckOptions } from "../../src/config/user-config.js";
import type { CheckTarget } from "../../src/contracts/config.js";
import { serve } from "../support/loopback.js";

/** A round of checks as users write them, against loopback, expecting version "2". */
export function round(target: Partial<CheckTarget>, checks: CheckOptions[], signal = new AbortController().signal) {
  const patient = checks.map((check) => (typeof check === "function" ? check : { timeout: "60s", ...check }));
  const whole = { protocol: "http", ip: "127.0.0.1", version: "2", via: "machine", ...target } as CheckTarget;
  return prober.round(whole, checks.length === 0 ? [] : checksSchema.parse(patient), signal);
}

export async function probe(target: Partial<CheckTarget>, check: CheckOptions = {}) {
  return (await round(target, [check])).results[0];
}

/** One check against a server of its own. */
export async function probeReply(
  answer: string | ((response: ServerResponse) => unknown),
  check: CheckOptions = {},
  version: string | null = "2",
) {
  const { port } = await serve((_request, response) =>
    typeof answer === "string" ? response.end(answer) : answer(response),
  );
  return probe({ port, version }, check);
}
