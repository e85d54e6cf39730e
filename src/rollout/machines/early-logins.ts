// Logs in to the machines that a run is about to need, while its command takes the lock and makes its first checks.
import { hasService } from "../model/service.js";
import { isBalancer } from "../model/shares.js";
import type { Release, Role } from "../model/state.js";
import { aside, type Reader } from "../world.js";
import { BRIEFLY, overSsh } from "./ssh.js";

/**
 * Without `service`, a run needs the live release only for the hold, and a balancer has none. It needs a standby only to
 * start its workers.
 */
function isWorthIt({ world }: Reader, release: Release): boolean {
  if (release.role === "standby") return hasService(release) && release.service.workers !== "none";
  return release.role !== "live" || hasService(release) || !isBalancer(world.router);
}

export class EarlyLogins {
  /** `lease` is aborted when the lease ends. */
  onLeased: (lease: AbortSignal) => void = () => undefined;
  private readonly leased = new Promise<AbortSignal>((resolve) => (this.onLeased = resolve));
  private readonly ended = new AbortController();
  private hasBegun = false;

  /**
   * Only the first call counts. A failure is ignored, since the step that needs the machine meets it again. Once the
   * command has the lease, a service's machines are claimed too. A standby is not: nothing changes there before the switch.
   */
  begin(outer: Reader, roles: Role[]): void {
    if (this.hasBegun) return;
    this.hasBegun = true;
    const reader = aside(outer, AbortSignal.any([outer.signal, this.ended.signal]));
    const { remote, config } = reader.world;
    const wanted = reader.state.releases
      .filter((release) => roles.includes(release.role) && isWorthIt(reader, release))
      .flatMap((release) => release.machines.map((machine) => ({ release, machine })))
      .filter(({ release, machine }) => release.ssh?.hostKeys[machine.id]?.isInUse);
    if (wanted.length === 0) return;
    // The key is loaded while the cloud says where the machines are.
    const loading = remote.loadKey(reader.signal);
    const logins = wanted.map(({ release, machine }) =>
      overSsh(reader, release, machine, { ...BRIEFLY, retryMs: 0 }, async (host, signal) => {
        await loading;
        await remote.connect(host, signal);
        if (config.service && release.role !== "standby")
          await remote.claim(host, AbortSignal.any([signal, await this.leased]));
      }),
    );
    void Promise.allSettled([loading, ...logins]);
  }

  end(): void {
    this.ended.abort("the command has ended");
  }
}
