// What must hold once a command has finished the job of one that was killed.
import { spawnSync } from "node:child_process";
import { readdirSync } from "node:fs";
import { get } from "../support/load.js";
import { until } from "../support/until.js";
import type { Site } from "./sites.js";
import { storeOf } from "./store.js";

const CLIENTS = 2;
/** How long a client may take to notice that its connection was cut, on a busy machine. */
const NOTICE_MS = 3000;

/** The version in each role. With none, the environment is gone. */
export interface Roles {
  live?: string;
  staged?: string;
  standby?: string;
}

const ROLES = ["live", "staged", "standby"] as const;

/** Where the result, or what serves, is not as expected. */
export async function findFaults(site: Site, result, roles: Roles): Promise<string[]> {
  const faults = ROLES.filter((role) => result[role]?.version !== roles[role]).map(
    (role) => `${role} is ${result[role]?.version}, not ${roles[role]}`,
  );
  if (!roles.live) return faults;
  const serving = await get(`${result.url}/`).then(({ version }) => version, String);
  if (serving !== roles.live) faults.push(`the address answers ${serving}`);
  const existing = [...site.machines(), ...site.project.stacks()];
  const lost = owned(result).filter((name) => !existing.includes(name));
  return [...faults, ...lost.map((name) => `${name} is gone`)];
}

function owned(result): string[] {
  return [...ROLES, "spare"]
    .flatMap((role) => result[role] ?? [])
    .flatMap(({ machines, stacks }) => [...machines.map(({ id }) => id), ...stacks]);
}

/** All that exists and should not. */
export async function findLeaks(site: Site, result): Promise<string[]> {
  const { project } = site;
  const store = storeOf(project);
  const isGone = await until("strays end", () => project.strays().length === 0, 15_000).catch(() => false);
  const strays = isGone ? "" : spawnSync("ps", ["-o", "command=", "-p", project.strays().join(",")]).stdout.toString();
  const addressStacks = project.stacks().filter((name) => name.includes("-address"));
  const expected = [...owned(result), ...addressStacks];
  const beyond = (allowed: number, names: string[]) => (names.length > allowed ? [names.join(" and ")] : []);
  const addressCount = result.live ? 1 : 0;
  const leaks = {
    machine: site.machines().filter((id) => !expected.includes(id)),
    stack: [...project.stacks().filter((name) => !expected.includes(name)), ...beyond(addressCount, addressStacks)],
    address: beyond(addressCount, site.addresses()),
    attachment: beyond(site.machines().length, await site.attachments()),
    process: strays.split("\n").filter(Boolean),
    "stack lock": store.stackLocks(),
    lease: store.leaseOwner() ? [store.leaseOwner().command] : [],
    "temporary file": readdirSync(project.env.TMPDIR!),
  };
  return Object.entries(leaks).flatMap(([kind, names]) => names.map((name) => `${kind}: ${name}`));
}

/** Load on the address. Its report sets apart the requests that a cloud's move cut: one for each client, at most. */
export function startTraffic(site: Site, url: string) {
  const cuts: number[] = [];
  site.onCut?.(() => cuts.push(...Array(CLIENTS).fill(Date.now())));
  const load = site.project.load({ clients: CLIENTS, pauseMs: 40, limitMs: 600_000 }, url);
  return async () => {
    const { requests, failures } = await load.stop();
    const failed = failures.filter((line) => {
      const at = Date.parse(line.split(" ")[0]);
      const cut = cuts.findIndex((cutAt) => at >= cutAt && at <= cutAt + NOTICE_MS);
      const isExplained = cut >= 0 && /ECONNRESET|EPIPE|socket hang up|aborted/.test(line);
      if (isExplained) cuts.splice(cut, 1);
      return !isExplained;
    });
    return { requests, failed, cut: failures.length - failed.length };
  };
}
