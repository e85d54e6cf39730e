// What every proxy that counts requests must tell, whichever way it finds out.
import { once } from "node:events";
import http from "node:http";
import type { RequestQuery, Requests } from "../../src/contracts/analysis.js";
import { trafficOf } from "../../src/rollout/health/requests/waits.js";
import { get } from "../support/load.js";
import { until } from "../support/until.js";

/** `url` leads to test/support/app.mjs. */
export interface Counting {
  url: string;
  read(query: RequestQuery): Promise<Requests>;
}

export async function expectEveryKindOfEnding({ url, read }: Counting): Promise<void> {
  const seen = async (cursor?: string) => {
    const { slices, openMs } = await read({ lastMs: 600_000, cursor });
    return trafficOf(slices, openMs);
  };
  const { cursor } = await read({ lastMs: 0 });

  const agent = new http.Agent({ keepAlive: true });
  for (const status of [200, 304, 204, 404, 503]) await get(`${url}/?status=${status}`, { agent });
  await get(url, { method: "HEAD", agent });
  agent.destroy();
  await get(`${url}/drop`, { method: "POST" }).catch(() => null);
  for (const headers of [{ "user-agent": "cutover" }, { "user-agent": "mine", "x-cutover-check": "1" }])
    await get(`${url}/?status=500`, { headers });
  await expect(get(`${url}/hang`, { signal: AbortSignal.timeout(100) })).rejects.toThrow();
  await until("all are counted", async () => (await seen(cursor)).requests >= 7);
  expect(await seen(cursor)).toEqual({
    requests: 7,
    errors: 2,
    clientErrors: 1,
    answeredMs: [],
    leftMs: [],
    openMs: [],
  });

  // The visitor has had the last word on the WebSocket, and the app is silent on the stream. Neither waits for an answer.
  const next = (await read({ lastMs: 0, cursor })).cursor;
  const ignore = () => {};
  const upgrade = { headers: { connection: "upgrade", upgrade: "chat" } };
  const [, socket] = await once(http.get(url, upgrade), "upgrade");
  const stream = http.get(`${url}/stream`).on("error", ignore);
  (await once(stream, "response"))[0].on("error", ignore).resume();
  await get(`${url}/?ms=20`);
  socket.on("error", ignore).write("pong");
  const hanging = http.get(`${url}/hang`).on("error", ignore);
  await get(`${url}/?ms=2200`);
  expect((await until("one waits", async () => (await seen(next)).openMs.length > 0 && seen(next))).openMs).toEqual([
    expect.any(Number),
  ]);
  for (const open of [hanging, stream, socket]) open.destroy();

  await until("all have ended", async () => (await seen(next)).requests >= 4 && (await seen(next)).leftMs.length > 0);
  const { answeredMs, leftMs, ...rest } = await seen(next);
  expect(rest).toEqual({ requests: 4, errors: 0, clientErrors: 0, openMs: [] });
  expect([...answeredMs, ...leftMs].map((ms) => ms > 2000 && ms < 60_000)).toEqual([true, true]);
}
