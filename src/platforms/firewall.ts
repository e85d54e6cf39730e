// What a release's firewall lets in, in the same terms for both clouds.
import type { JsonObject } from "../contracts/json.js";
import type { PlatformContext } from "../contracts/platform.js";

const SSH_PORT = 22;
/** The issuer's challenge arrives here, and plain requests are redirected. */
const HTTP_PORT = 80;

interface FirewallSettings {
  firewall?: { allow: number[] } | false | undefined;
  balancer?: object | undefined;
}

/** Machine inputs. All ports are TCP. */
export type Openings = {
  /** To every address. */
  openPorts: number[];
  /** The networks that SSH is open to, where that is not every address. */
  sshFrom?: string[] | undefined;
};

export function hasFirewall({ firewall }: FirewallSettings, { service }: PlatformContext): boolean {
  return firewall === undefined ? service !== undefined : firewall !== false;
}

/** The order in which a config lists ports or networks does not make a release differ. */
export function openings(
  { firewall, balancer }: FirewallSettings,
  { endpoint, ssh, service }: PlatformContext,
): Openings {
  const others = [
    ...(service?.domains.length ? [HTTP_PORT] : []),
    ...(ssh?.from.length === 0 ? [SSH_PORT] : []),
    ...(firewall ? firewall.allow : []),
  ];
  const served = balancer ? [endpoint.direct.port] : [endpoint.port, endpoint.direct.port];
  const openPorts = [...new Set([...served, ...others.sort((a, b) => a - b)])];
  return ssh && !openPorts.includes(SSH_PORT) ? { openPorts, sshFrom: [...new Set(ssh.from)].sort() } : { openPorts };
}

export function withTodaysSsh(inputs: JsonObject, settings: FirewallSettings, context: PlatformContext): JsonObject {
  if (!Array.isArray(inputs.openPorts)) return inputs;
  const { sshFrom } = openings(settings, context);
  const others = (inputs.openPorts as number[]).filter((port) => port !== SSH_PORT);
  return { ...inputs, openPorts: sshFrom ? others : [...others, SSH_PORT], sshFrom };
}

export function inboundRules({ openPorts, sshFrom }: Openings, anywhere: string[]): { port: number; from: string[] }[] {
  return [
    ...openPorts.map((port) => ({ port, from: anywhere })),
    ...(sshFrom ? [{ port: SSH_PORT, from: sshFrom }] : []),
  ];
}
