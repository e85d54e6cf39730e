// What a release's firewall lets in, in the same terms for both clouds.
import type { FirewallSetting } from "../config/platforms/inputs.js";
import type { JsonObject } from "../contracts/json.js";
import type { PlatformContext } from "../contracts/platform.js";

export const SSH_PORT = 22;
/** With a domain, the certificate authority's challenge arrives on this port, and plain requests are redirected from it. */
const HTTP_PORT = 80;
/** Both clouds' balancers reach a machine from a private address. */
const PRIVATE_NETWORKS = ["10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16"];

export interface FirewallSettings {
  firewall?: FirewallSetting | undefined;
  balancer?: object | undefined;
}

/** The TCP ports that a release's firewall opens. They are part of its machine inputs. */
export type Openings = {
  /** These are open to everyone. Behind a balancer, the first is the machine's own port, which a `Guard` may restrict. */
  openPorts: number[];
  /** The networks that SSH is open to, where that is not every address. */
  sshFrom?: string[] | undefined;
  checksFrom?: string[] | undefined;
};

/** Who may reach a machine's own port behind a balancer. It is not a machine input, so a change replaces no machine. */
export type Guard = {
  port: number;
  /** The runners' networks. */
  from: string[];
  /** The balancer's id on DigitalOcean, and its ARN on EC2. It is null in a plan that is made before the balancer exists. */
  balancer: string | null;
};

export function hasFirewall({ firewall }: FirewallSettings, { service }: PlatformContext): boolean {
  return firewall === undefined ? service !== undefined : firewall !== false;
}

/** Ports and networks are sorted, so that reordering them in the config does not replace a machine. */
export function openings(
  { firewall, balancer }: FirewallSettings,
  { endpoint, ssh, service }: PlatformContext,
): Openings {
  const { allow = [], checksFrom } = firewall || {};
  const others = [
    ...(service?.domains.length ? [HTTP_PORT] : []),
    ...(ssh?.from.length === 0 ? [SSH_PORT] : []),
    ...allow,
  ];
  const served = balancer ? [endpoint.direct.port] : [endpoint.port, endpoint.direct.port];
  const openPorts = [...new Set([...served, ...others.sort((a, b) => a - b)])];
  return {
    openPorts,
    ...(ssh && !openPorts.includes(SSH_PORT) && { sshFrom: [...new Set(ssh.from)].sort() }),
    ...(checksFrom && { checksFrom }),
  };
}

export function withTodaysSsh(inputs: JsonObject, settings: FirewallSettings, context: PlatformContext): JsonObject {
  if (!Array.isArray(inputs.openPorts)) return inputs;
  const { sshFrom } = openings(settings, context);
  const others = (inputs.openPorts as number[]).filter((port) => port !== SSH_PORT);
  return { ...inputs, openPorts: sshFrom ? others : [...others, SSH_PORT], sshFrom };
}

export type InboundRule = { port: number; from: string[]; balancer?: string };

/** With `isByNetworks`, `from` alone is enough to let the balancer in, for a program that knows nothing of `balancer`. */
export function inboundRules(
  { openPorts, sshFrom }: Openings,
  anywhere: string[],
  guard?: Guard,
  { isByNetworks = false } = {},
): InboundRule[] {
  const guarded = ({ port, from, balancer }: Guard): InboundRule => ({
    port,
    from: balancer === null || isByNetworks ? [...new Set([...PRIVATE_NETWORKS, ...from])] : from,
    ...(balancer !== null && { balancer }),
  });
  return [
    ...openPorts.map((port) => (port === guard?.port ? guarded(guard) : { port, from: anywhere })),
    ...(sshFrom ? [{ port: SSH_PORT, from: sshFrom }] : []),
  ];
}
