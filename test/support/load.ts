import { startClients } from "../../scripts/load.js";
import { until } from "./until.js";

export { get } from "../../scripts/load.js";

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

/**
 * Continuous HTTP load on an origin such as "http://127.0.0.1:1234". `stop` gives `{ requests, failures, versions }`:
 * a count, a line for each request that failed or had a status other than 200, and the versions in order of first reply.
 */
export function startLoad(origin: string, { clients = 2, slowClients = 0, slowMs = 700, ...rest }: LoadOptions = {}) {
  const paths = [...Array(clients).fill("/"), ...Array(slowClients).fill(`/?ms=${slowMs}`)];
  const load = startClients(origin, paths, rest);
  const sees = (version: string) => until(`${version} answers the load`, () => load.report.versions.includes(version));
  return { ...load, sees };
}
