import { request } from "node:http";
import { text } from "node:stream/consumers";

/** One HTTP request on a connection of its own. It spares a plugin the time that `fetch` takes to load. */
export function send(url, { method = "GET", headers = {}, body } = {}) {
  return new Promise((resolve, reject) => {
    const onReply = (reply) => text(reply).then((read) => resolve({ status: reply.statusCode, body: read }), reject);
    request(url, { method, headers, agent: false }, onReply).on("error", reject).end(body);
  });
}
