// A forwarder on a fixed loopback port as the router. The forwarder, local-forwarder.main.ts, reads its target for each new
// connection and counted request, so a move is one atomic write.
import { connect } from "node:net";
import { json } from "node:stream/consumers";
import type { Requests } from "../../contracts/analysis.js";
import { CutoverError } from "../../contracts/errors.js";
import type { PlatformContext, Router } from "../../contracts/platform.js";
import { summarizeTotals } from "../../system/request-log.js";
import { heldBy, ONE_MACHINE_AT_A_TIME } from "../common.js";
import { addressKeeping, claimAddress, ensureListener, isRunning, later, refusal, requirePort } from "./address.js";
import { LOOPBACK } from "./host.js";
import { askForwarder } from "./machines.js";
import { addressRecords, machineRecords, type Site } from "./records.js";

export interface Target {
  id: string;
  port: number;
  isCounted: boolean;
}

/** The machine that new connections go to. One that was removed has lost the address, as on a cloud. */
export function targetOf(site: Site): Target | null {
  const target = addressRecords(site).read("target");
  const machine = target && machineRecords(site, target.machine).read("machine");
  return (
    machine && {
      id: target.machine,
      port: machine.port,
      isCounted: target.isCounted ?? false,
    }
  );
}

function holderOf(site: Site): string | null {
  return isRunning(site, "forwarder") ? (targetOf(site)?.id ?? null) : null;
}

/** A forwarder outlives an upgrade of cutover, and ending it cuts its connections. */
function requireCounting(site: Site): void {
  const forwarder = addressRecords(site).read("forwarder");
  if (!isRunning(site, "forwarder") || forwarder?.countsRequests) return;
  const message = `The forwarder on port ${site.port} was started by an earlier cutover, and cannot count requests for maxErrorRate.`;
  throw new CutoverError("forwarder-outdated", message, {
    outcome: "invalid",
    hint: `Run \`kill ${forwarder?.process?.pid ?? ""}\` and then this command, which starts a new one. The address is down in between.`,
  });
}

export function forwarderRouter(site: Site, { endpoint, maxErrorRate }: PlatformContext): Router {
  const isCounted = maxErrorRate !== false && endpoint.protocol === "http";
  return {
    ...addressKeeping(site, "forwarder", () => holderOf(site) === null),
    can: { ...ONE_MACHINE_AT_A_TIME, counters: isCounted },

    async preflight(_address, signal) {
      await requirePort(site, "forwarder", signal);
      if (isCounted && maxErrorRate !== undefined) requireCounting(site);
      return [];
    },

    // It also starts the forwarder again, if it died.
    async route({ environmentId, targets }, signal) {
      signal.throwIfAborted();
      const { id } = targets[0].machines[0];
      try {
        if (!machineRecords(site, id).read("machine"))
          throw new CutoverError("machine-gone", `There is no machine ${id}.`);
        claimAddress(site, environmentId);
        addressRecords(site).write("target", { machine: id, ...(isCounted && { isCounted }) });
        await ensureListener(site, "forwarder", signal);
        return { outcome: "done" };
      } catch (error) {
        return refusal(error, signal);
      }
    },

    read: () => later(() => heldBy(holderOf(site))),

    async count({ pool, lastMs, cursor }, signal) {
      const silent = (cause?: unknown): never => {
        throw new CutoverError("cloud-error", "The forwarder did not give its counts.", { transient: true, cause });
      };
      const port = addressRecords(site).read("forwarder")?.requestsPort;
      if (port === undefined || !isRunning(site, "forwarder")) {
        const { requests = silent() } = await askForwarder(site);
        return summarizeTotals(requests[pool.release] ?? { requests: 0, errors: 0 }, { lastMs, cursor });
      }
      const question = JSON.stringify({ machine: pool.machines[0]?.id, lastMs, cursor });
      return (await json(connect({ host: LOOPBACK, port, signal }).end(question)).catch(silent)) as Requests;
    },
  };
}
