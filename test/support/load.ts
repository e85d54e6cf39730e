import http from "node:http";
import { setTimeout as sleep } from "node:timers/promises";
import { until } from "./until.js";

export interface LoadOptions {
  /** Clients that each send one quick request after another. Default: 2. */
  clients?: number;
  /** Clients whose requests take `slowMs` to answer, so that some are always in flight. Default: 0. */
  slowClients?: number;
  slowMs?: number;
  keepAlive?: boolean;
  /** Between one client's requests. Default: 20. */
  pauseMs?: number;
  /** The load ends by itself after this long. Default: 4 minutes. */
  limitMs?: number;
}

export interface LoadReport {
  requests: number;
  /** One line for each request that failed, or had a status other than 200. */
  failures: string[];
  /** The versions that answered quick requests, in the order in which they first did. */
  versions: string[];
}

const REQUEST_TIMEOUT_MS = 60_000;

/** One GET, on a new connection unless an agent is given. */
export function get(url: string, options: http.RequestOptions = {}) {
  return new Promise<{ status: number; body: string; version: string }>((resolve, reject) => {
    const signal = AbortSignal.timeout(REQUEST_TIMEOUT_MS);
    const request = http.get(url, { agent: false, signal, ...options }, (response) => {
      let body = "";
      response.setEncoding("utf8").on("data", (text) => (body += text));
      response.on("error", reject);
      response.on("end", () =>
        resolve({ status: response.statusCode!, body, version: String(response.headers["x-version"] ?? body) }),
      );
    });
    request.on("error", reject);
  });
}

/** Continuous HTTP load on an origin such as "http://127.0.0.1:1234", until `stop`. */
export function startLoad(origin: string, options: LoadOptions = {}) {
  const { clients = 2, slowClients = 0, slowMs = 700, keepAlive = false, pauseMs = 20, limitMs = 240_000 } = options;
  const agent = new http.Agent({ keepAlive });
  const report: LoadReport = { requests: 0, failures: [], versions: [] };
  let deadline = performance.now() + limitMs;

  async function client(path: string) {
    while (performance.now() < deadline) {
      try {
        const { status, version } = await get(origin + path, { agent });
        if (status !== 200) throw new Error(`status ${status} from ${version}`);
        if (path === "/" && !report.versions.includes(version)) report.versions.push(version);
      } catch (error) {
        report.failures.push(`${new Date().toISOString()} GET ${path}: ${(error as Error).message}`);
      }
      report.requests++;
      await sleep(pauseMs);
    }
  }

  const paths = [...Array(clients).fill("/"), ...Array(slowClients).fill(`/?ms=${slowMs}`)];
  const running = Promise.all(paths.map(client));
  return {
    /** The counts so far. */
    report,
    sees: (version: string) => until(`the load is answered by ${version}`, () => report.versions.includes(version)),
    /** Lets the requests in flight finish. */
    async stop(): Promise<LoadReport> {
      deadline = 0;
      await running;
      agent.destroy();
      return report;
    },
  };
}
