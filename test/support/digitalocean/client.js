import { send } from "../clouds/send.js";

/** A client for the plugin and for changes made by hand. It resolves to null for a 404, and throws for other errors. */
export function digitalOceanClient(env, sender) {
  const headers = {
    authorization: `Bearer ${env.DIGITALOCEAN_TOKEN || env.DIGITALOCEAN_ACCESS_TOKEN}`,
    "content-type": "application/json",
    "user-agent": sender,
  };
  return async (method, path, json) => {
    const url = new URL(path, env.DIGITALOCEAN_API_URL);
    const text = JSON.stringify(json);
    // Node sends the body of a DELETE only with its length.
    const length = text && { "content-length": Buffer.byteLength(text) };
    const { status, body } = await send(url, { method, headers: { ...headers, ...length }, body: text });
    if (status === 404) return null;
    if (status >= 400) throw Object.assign(new Error(`${method} ${url}: ${status} ${body}`), { status });
    return JSON.parse(body || "{}");
  };
}
