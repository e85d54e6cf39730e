import { createServer } from "node:http";
import * as z from "zod";
import { connect } from "../../src/platforms/digitalocean/connection.js";
import { listen, serve } from "../support/loopback.js";

test("HTTPS goes through HTTPS_PROXY in a tunnel that hides the token, and plain HTTP never goes there", async () => {
  const tunnels = [];
  const proxy = await listen(
    createServer().on("connect", ({ url, headers }, socket) => {
      tunnels.push([url, headers.authorization]);
      socket.end("HTTP/1.1 403 Forbidden\r\n\r\n");
    }),
  );
  const api = await serve((_request, response) => response.end('"direct"'));
  const env = { DIGITALOCEAN_TOKEN: "dop_v1_token", HTTPS_PROXY: proxy.url, NO_PROXY: "" };
  const call = { method: "GET", path: "/", scope: "droplet:read", reply: z.string() } as const;
  const send = (url: string, others = {}) =>
    connect({ ...env, DIGITALOCEAN_API_URL: url, ...others })(call, AbortSignal.timeout(60_000));

  expect(await send(api.url)).toBe("direct");
  await expect(send(`https://127.0.0.1:${api.port}`)).rejects.toThrow(/403/);
  await expect(send(`https://127.0.0.1:${api.port}`, { NO_PROXY: "127.0.0.1" })).rejects.toThrow("did not answer");
  expect(tunnels).toEqual([[`127.0.0.1:${api.port}`, undefined]]);
  await expect(send(`https://127.0.0.1:${api.port}`, { HTTPS_PROXY: `127.0.0.1:${proxy.port}` })).rejects.toThrow(
    /403/,
  );
});

test("a proxy that refuses the tunnel is a passing fault, of a call that was never made", async () => {
  const proxy = await listen(createServer().on("connect", (_, socket) => socket.end("HTTP/1.1 407 Sign In\r\n\r\n")));
  const api = `https://127.0.0.1:${proxy.port}`;
  const send = connect({
    DIGITALOCEAN_TOKEN: "dop_v1_token",
    DIGITALOCEAN_API_URL: api,
    HTTPS_PROXY: proxy.url,
    NO_PROXY: "",
  });
  const call = { method: "POST", path: "/v2/droplets", scope: "droplet:create", reply: null } as const;
  await expect(send(call, AbortSignal.timeout(60_000))).rejects.toMatchObject({
    transient: true,
    mayHaveActed: false,
    message: expect.stringContaining("(status 407) did not come from"),
  });
});
