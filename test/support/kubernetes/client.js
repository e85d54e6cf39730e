import { once } from "node:events";
import { request } from "node:http";

/** Calls a method of the stand-in cluster. It does without `fetch`, which would double the time that kubectl takes. */
export async function ask(method, parameters) {
  const sent = request(`${process.env.TEST_CLUSTER_URL}/${method}`, { method: "POST", agent: false });
  const [response] = await once(sent.end(JSON.stringify(parameters)), "response");
  const text = Buffer.concat(await response.toArray()).toString();
  if (response.statusCode !== 200) throw new Error(text);
  return JSON.parse(text);
}
