// HAProxy on a fixed loopback port as the router. Each release is one backend, and each machine a server in it.
import { CutoverError, messageOf } from "../../contracts/errors.js";
import type { MachineShares, Pool, Router } from "../../contracts/platform.js";
import { systemClock } from "../../system/clock.js";
import { poll } from "../common.js";
import { addressKeeping, claimAddress, ensureListener, isListening, refusal, requirePort } from "./address.js";
import { BACKENDS, command, MAP_FILE, requireHaproxy, runningSplit, SERVER_OPTIONS, serversOf } from "./haproxy.js";
import { isServerOf, splitEntry, stats, sum, type Stat } from "./haproxy.js";
import { requestsOf } from "./haproxy-requests.js";
import { addressRecords, type PoolRecord, type Site } from "./records.js";

/** How long the keeper gets to pass a move on, or to start HAProxy again. */
const KEEPER_MS = 2000;

export function haproxyRouter(site: Site): Router {
  const pools = (): PoolRecord[] => addressRecords(site).read("pools") ?? [];
  const recordOf = ({ name }: Pool): PoolRecord | undefined => pools().find((pool) => pool.name === name);

  /** If HAProxy is restarting, this waits until it answers again. */
  async function splitNow(signal?: AbortSignal): Promise<string> {
    const entry = await poll("host", KEEPER_MS, () => runningSplit(site, signal).catch(() => null), signal);
    return entry ?? runningSplit(site, signal);
  }

  async function shares(signal?: AbortSignal): Promise<MachineShares> {
    if (!isListening(site, "balancer")) return {};
    const [first = "", percent = "", second = ""] = (await splitNow(signal)).split(":");
    const found: MachineShares = {};
    for (const [backend, share] of [
      [first, Number(percent)],
      [second, 100 - Number(percent)],
    ] as const) {
      const name = pools().find((pool) => pool.backend === backend)?.name;
      if (name !== undefined && share > 0) found[name] = (found[name] ?? 0) + Math.min(share, 100);
    }
    return found;
  }

  /** A backend is free once its pool's machines have gone, even if no command has detached them. */
  function recordPool(pool: Pool, healthPath: string): PoolRecord {
    const others = pools().filter((other) => other.name !== pool.name && serversOf(site, other).length > 0);
    const taken = [...others.map(({ backend }) => backend), ...splitEntry(site).split(":")];
    const backend = recordOf(pool)?.backend ?? BACKENDS.find((name) => !taken.includes(name));
    if (backend === undefined) {
      const message = `The local balancer has room for ${BACKENDS.length} releases, and all are taken.`;
      throw new CutoverError("balancer-full", message, { hint: "Run `cutover prune`." });
    }
    const since = recordOf(pool) ? recordOf(pool)?.since : Date.now();
    const record = { name: pool.name, backend, healthPath, since, machines: pool.machines.map(({ id }) => id) };
    addressRecords(site).write("pools", [...others, record]);
    return record;
  }

  async function removeServer(server: string, signal: AbortSignal): Promise<void> {
    await command(
      site,
      `set server ${server} state maint; shutdown sessions server ${server}; del server ${server}`,
      signal,
    );
  }

  /** Makes the backend's servers those of the record, and returns their rows. */
  async function fill(record: PoolRecord, signal: AbortSignal): Promise<Stat[]> {
    const { backend, healthPath, machines } = record;
    const rowsNow = async (): Promise<Stat[]> => (await stats(site, signal)).filter(isServerOf(backend));
    const rows = await rowsNow();
    await command(site, `set map ${MAP_FILE} ${backend} ${healthPath}`, signal);
    for (const { svname = "" } of rows)
      if (!machines.includes(svname)) await removeServer(`${backend}/${svname}`, signal);
    for (const { id, target } of serversOf(site, record)) {
      const [server, row] = [`${backend}/${id}`, rows.find(({ svname }) => svname === id)];
      if (!row) await command(site, `add server ${server} ${target} ${SERVER_OPTIONS}`, signal);
      if (!row || row.status === "MAINT")
        await command(site, `enable health ${server}; enable server ${server}`, signal);
    }
    return rowsNow();
  }

  return {
    ...addressKeeping(site, "balancer", async () => Object.keys(await shares()).length === 0),
    can: { weights: "percent", drain: true, counters: true },

    async preflight(_address, signal) {
      requireHaproxy(site);
      await requirePort(site, "balancer", signal);
      return [];
    },

    async attach({ environmentId, pool, healthPath }, signal) {
      claimAddress(site, environmentId);
      const record = recordPool(pool, healthPath ?? "/");
      await ensureListener(site, "balancer", signal);
      const rows = await fill(record, signal);
      // A server shows as up before its first check.
      const unwell = pool.machines.flatMap(({ id }) => {
        const row = rows.find(({ svname }) => svname === id);
        const isWell = row?.status?.startsWith("UP") && /L7OK/.test(row.check_status ?? "");
        return isWell ? [] : `${id} (${row?.check_status ?? "not added"})`;
      });
      return unwell.length > 0
        ? `HAProxy's check of ${record.healthPath} has not passed on ${unwell.join(", ")}`
        : null;
    },

    async route({ environmentId, targets: [first, second = first] }, signal) {
      signal.throwIfAborted();
      try {
        claimAddress(site, environmentId);
        const missing = [first, second].find((pool) => serversOf(site, recordOf(pool)).length === 0);
        if (missing) throw new CutoverError("machine-gone", `HAProxy has no machine of ${missing.release}.`);
        await ensureListener(site, "balancer", signal);
        const split = { first: first.name, percent: first.percent, second: second.name };
        addressRecords(site).write("split", { ...split, move: systemClock.randomId(8) });
      } catch (error) {
        return refusal(error, signal);
      }
      try {
        const hasLanded = async (): Promise<boolean> => (await splitNow(signal)) === splitEntry(site);
        if (await poll("host", KEEPER_MS, hasLanded, signal)) return { outcome: "done" };
        return { outcome: "unknown", reason: "HAProxy has not taken the new shares yet." };
      } catch (error) {
        signal.throwIfAborted();
        return { outcome: "unknown", reason: messageOf(error) };
      }
    },

    read: (_address, signal) => shares(signal),

    async detach({ pool, isFinal }, signal) {
      const record = recordOf(pool);
      if (!record) return null;
      if (isListening(site, "balancer")) {
        if (!isFinal && pool.name in (await shares(signal)))
          throw new CutoverError("has-address", "HAProxy still gives it a share of the traffic.");
        const rows = (await stats(site, signal)).filter(({ pxname }) => pxname === record.backend);
        const open = sum(
          rows.filter(({ svname }) => svname === "BACKEND"),
          "scur",
        );
        if (open > 0 && !isFinal) return `${open} ${open === 1 ? "request is" : "requests are"} still open`;
        for (const { svname = "" } of rows.filter(isServerOf(record.backend)))
          await removeServer(`${record.backend}/${svname}`, signal);
      }
      addressRecords(site).write(
        "pools",
        pools().filter(({ name }) => name !== pool.name),
      );
      return null;
    },

    count: ({ pool, ...query }, signal) => requestsOf(site, recordOf(pool), query, signal),
  };
}
