// Continuous HTTP load that counts what it sees, for the demo and the tests.
import http from "node:http";
import { setTimeout as sleep } from "node:timers/promises";

const REQUEST_TIMEOUT_MS = 60_000;

/** One GET, on a new connection unless `options` has an agent. `version` is the x-version header, else the body. */
export function get(url, options = {}) {
  return new Promise((resolve, reject) => {
    const signal = AbortSignal.timeout(REQUEST_TIMEOUT_MS);
    const request = http.get(url, { agent: false, signal, ...options }, (response) => {
      let body = "";
      response.setEncoding("utf8").on("data", (text) => (body += text));
      response.on("error", reject);
      response.on("end", () =>
        resolve({ status: response.statusCode, body, version: response.headers["x-version"] ?? body }),
      );
    });
    request.on("error", reject);
  });
}

/**
 * Starts one client for each of `paths`, which sends one request after another and never repeats a failed one.
 * The report's `versions` are those that answered "/", in the order in which they first did.
 */
export function startClients(origin, paths, { keepAlive = false, pauseMs = 20, limitMs = 240_000 } = {}) {
  const agent = new http.Agent({ keepAlive });
  const report = { requests: 0, failures: [], versions: [] };
  let deadline = performance.now() + limitMs;

  async function client(path) {
    while (performance.now() < deadline) {
      try {
        const { status, version } = await get(origin + path, { agent });
        if (status !== 200) throw new Error(`status ${status} from ${version}`);
        if (path === "/" && !report.versions.includes(version)) report.versions.push(version);
      } catch (error) {
        report.failures.push(`${new Date().toISOString()} GET ${path}: ${error.message}`);
      }
      report.requests++;
      await sleep(pauseMs);
    }
  }

  const running = Promise.all(paths.map(client));
  return {
    /** The counts so far. */
    report,
    /** Lets the requests in flight finish. */
    async stop() {
      deadline = 0;
      await running;
      agent.destroy();
      return report;
    },
  };
}
