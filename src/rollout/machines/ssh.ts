// Reaching a release's machines over SSH: where each is, how long to keep trying, and their last output.
import { CutoverError } from "../../contracts/errors.js";
import type { Machine } from "../../contracts/platform.js";
import type { Host } from "../../contracts/remote.js";
import { after, byDeadline, persistently } from "../../system/deadline.js";
import { formatDuration } from "../../system/durations.js";
import { addressOf, hasTraffic, hostAt, label } from "../model/queries.js";
import { isBalancer } from "../model/shares.js";
import type { Release } from "../model/state.js";
import { withSignal, type Progress, type Reader } from "../world.js";
import { causeOfDeath, statusesOf } from "./locate.js";
import { unseal } from "./sealed.js";

export interface Allowance {
  /** For the whole call. */
  limitMs: number;
  /** For how long it is tried again while the machine does not answer. Default: until the limit. */
  retryMs?: number;
  /** Is told why a try came to nothing. */
  progress?: Progress;
}

/** For what a run can do without. */
export const BRIEFLY: Allowance = { limitMs: 15_000, retryMs: 3000 };

export async function hostOf(reader: Reader, release: Release, machine: Machine): Promise<Host> {
  const { world, state } = reader;
  const [status] = await statusesOf(reader, [machine]);
  reader.signal.throwIfAborted();
  const death = status && causeOfDeath(machine, status);
  if (death) {
    const code = status.state === "gone" ? "machine-gone" : "machine-died";
    throw new CutoverError(code, death, {
      outcome: "rejected",
      hint: "Look at it in the cloud's console, and deploy again.",
    });
  }
  const own = status
    ? status.state === "running"
      ? status.host
      : null
    : world.compute.keepsOwnAddress && machine.host;
  // An Elastic IP takes the place of its holder's own address.
  const ip = own || (!isBalancer(world.router) && hasTraffic(state, release.id) && addressOf(state).host);
  if (!ip)
    throw new CutoverError("ssh-unreachable", `Machine ${machine.id} has no address to reach it at.`, {
      transient: true,
    });
  return hostAt(ip, release, machine);
}

/** The machine is located for each try, since a move may change its address. */
export function overSsh<T>(
  reader: Reader,
  release: Release,
  machine: Machine,
  { limitMs, retryMs = limitMs, progress }: Allowance,
  call: (host: Host, signal: AbortSignal) => Promise<T>,
): Promise<T> {
  const { clock } = reader.world;
  let lastFault: CutoverError | undefined;
  const overdue = (): Error =>
    lastFault ??
    new CutoverError("machine-timeout", `Machine ${machine.id} did not finish within ${formatDuration(limitMs)}.`, {
      hint: "If it needs longer, see the time limits in docs/deploy-an-app.md.",
    });
  const mayPass = (error: CutoverError): boolean => {
    if (!error.transient || error.code === "lease-lost") return false;
    progress?.((lastFault = error).message.replace(/\.$/, ""));
    return true;
  };
  return byDeadline(clock, { leftMs: after(clock, limitMs), overdue, signal: reader.signal }, (signal) =>
    persistently(
      clock,
      retryMs,
      signal,
      async () => call(await hostOf(withSignal(reader, signal), release, machine), signal),
      mayPass,
    ),
  );
}

/**
 * For a change. A machine refuses one from any process but the last to claim it, and the lease is renewed after the claim.
 * So what an earlier owner sent cannot land after this.
 */
export function changeOverSsh<T>(
  context: Reader & { assertOwner: () => Promise<void> },
  release: Release,
  machine: Machine,
  allowance: Allowance,
  call: (host: Host, signal: AbortSignal) => Promise<T>,
): Promise<T> {
  return overSsh(context, release, machine, allowance, async (host, signal) => {
    await context.world.remote.claim(host, signal);
    await context.assertOwner();
    signal.throwIfAborted();
    return call(host, signal);
  });
}

/** Like Promise.all, but nothing is still at work on a machine when it fails. */
export async function onEach<T>({ machines }: Release, call: (machine: Machine) => Promise<T>): Promise<T[]> {
  const calls = machines.map(call);
  await Promise.allSettled(calls);
  return Promise.all(calls);
}

/** Names the release in what its machine said against it, which continues "1.4.2 failed: ". */
export function blame(release: Release, thrown: unknown): unknown {
  if (!(thrown instanceof CutoverError) || thrown.outcome !== "rejected") return thrown;
  const { code, message, outcome, hint, diagnostics, quotes } = thrown;
  const options = { outcome, hint: hint ?? undefined, diagnostics, quotes, cause: thrown };
  return new CutoverError(code, `${label(release)} failed: ${message}.`, options);
}

/** For `.catch`. */
export function blaming(release: Release): (error: unknown) => never {
  return (error) => {
    throw blame(release, error);
  };
}

/** Has the secrets that the release runs with masked, which today's config may no longer know. */
export async function learnSecrets(reader: Reader, release: Release): Promise<void> {
  const sealed = await unseal(reader, release.id, "inputs");
  if (sealed instanceof CutoverError && sealed.code !== "not-sealed") throw sealed;
}

const SAVED_LINES = 200;

/** The last lines of each machine: over SSH where that answers, and otherwise what the platform has. Never fails. */
export async function lastOutput(reader: Reader, release: Release): Promise<string> {
  const { remote, compute } = reader.world;
  const linesOf = async (machine: Machine): Promise<string> => {
    await learnSecrets(reader, release);
    return overSsh(reader, release, machine, { limitMs: 12_000, retryMs: 5000 }, async (host, signal) => {
      let text = "";
      const onOutput = (more: string): void => void (text = (text + more).slice(-(2 ** 20)));
      await remote.logs(host, { lines: SAVED_LINES, follow: false }, { signal, onOutput });
      return text;
    });
  };
  const texts = release.machines.map(async (machine) => {
    const own = release.ssh && (await linesOf(machine).catch(() => ""));
    const text = own || (await compute.logs?.(machine.id).catch(() => ""));
    return text && release.machines.length > 1 ? `==> machine ${machine.id} <==\n${text}` : text;
  });
  return (await Promise.all(texts)).join("\n").trim();
}
