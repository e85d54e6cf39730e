// The parts of undici that cutover uses. Its entry point also loads fetch, WebSocket, caches and mocks, which a rollback
// would wait for. These paths are not public, so the build bundles the version that the tests ran on.
import type * as undici from "undici";
// @ts-expect-error Only the entry point has types.
import request from "undici/lib/api/api-request.js";
// @ts-expect-error It has no types either.
import UntypedAgent from "undici/lib/dispatcher/agent.js";
// @ts-expect-error It has no types either.
import UntypedClient from "undici/lib/dispatcher/client.js";
// @ts-expect-error It has no types either.
import Dispatcher from "undici/lib/dispatcher/dispatcher.js";
// @ts-expect-error It has no types either.
import UntypedProxyAgent from "undici/lib/dispatcher/env-http-proxy-agent.js";
// @ts-expect-error It has no types either.
import connect from "undici/lib/api/api-connect.js";

// The entry point does the same. A proxy's tunnel needs `connect`.
Object.assign((Dispatcher as typeof undici.Dispatcher).prototype, {
  request: request as unknown,
  connect: connect as unknown,
});

export const Agent = UntypedAgent as typeof undici.Agent;
export const Client = UntypedClient as typeof undici.Client;
export const EnvHttpProxyAgent = UntypedProxyAgent as typeof undici.EnvHttpProxyAgent;
