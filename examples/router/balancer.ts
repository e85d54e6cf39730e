// A router for an imaginary load balancer with one backend, which `PUT /backend` sets and `GET /backend` reports.
import { request } from "undici";
import * as z from "zod";
import type { Router } from "../../src/contracts/platform.js";
import { withinTimeLimit } from "../../src/system/deadline.js";
import { CALL_TIMEOUT_MS, CloudFault, failedMove, noReply, retrying } from "../../src/platforms/cloud.js";
import { heldBy, ONE_MACHINE_AT_A_TIME } from "../../src/platforms/common.js";

const backend = z.object({ id: z.string().nullable() });

export function balancerRouter(api: string): Router {
  async function call(method: "GET" | "PUT", body: string | null, outer: AbortSignal): Promise<string> {
    const { status, text } = await withinTimeLimit(CALL_TIMEOUT_MS, outer, async (signal) => {
      const reply = await request(`${api}/backend`, { method, body, signal });
      return { status: reply.statusCode, text: await reply.body.text() };
    }).catch((error: unknown) => {
      throw noReply("The balancer", method, error);
    });
    if (status === 200) return text;
    const fault = { transient: status >= 500, mayHaveActed: status >= 500 };
    throw new CloudFault("cloud-error", `The balancer answered ${method} with ${status}.`, fault);
  }

  const holder = async (signal: AbortSignal): Promise<string | null> =>
    backend.parse(JSON.parse(await retrying(() => call("GET", null, signal), signal))).id;

  return {
    can: ONE_MACHINE_AT_A_TIME,
    readLagMs: 0,
    lateMoveMs: 30_000,
    preflight: (_address, signal) => holder(signal).then(() => []),
    addressProgram: ({ environmentId }) => ({ program: "balancer/address", args: { api, environmentId } }),
    read: async (_address, signal) => heldBy(await holder(signal)),
    async route({ targets }, signal) {
      try {
        await call("PUT", JSON.stringify(targets[0].machines[0]), signal);
        return { outcome: "done" };
      } catch (error) {
        return failedMove(error, signal);
      }
    },
  };
}
