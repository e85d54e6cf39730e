// Logs in to the machines that a run is about to need, while its command takes the lock and makes its first checks.
import { hasService } from "../model/service.js";
import { isBalancer } from "../model/shares.js";
import type { Release, Role } from "../model/state.js";
import { aside, type Reader } from "../world.js";
import { BRIEFLY, overSsh } from "./ssh.js";

/** Without `service`, a run needs the live release only for the hold, and a balancer has none. */
function isWorthIt({ world }: Reader, release: Release): boolean {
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
    for (const release of reader.state.releases.filter((one) => roles.includes(one.role) && isWorthIt(reader, one)))
      for (const machine of release.machines.filter(({ id }) => release.ssh?.hostKeys[id]?.isInUse))
        overSsh(reader, release, machine, { ...BRIEFLY, retryMs: 0 }, async (host, signal) => {
          await remote.connect(host, signal);
          if (config.service && release.role !== "standby")
            await remote.claim(host, AbortSignal.any([signal, await this.leased]));
        }).catch(() => undefined);
  }

  end(): void {
    this.ended.abort("the command has ended");
  }
}
