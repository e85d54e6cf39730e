// The lists of IPv4 networks that a firewall admits.
import * as z from "zod";

/** sshd refuses every key whose list has a network with bits set beyond its length. */
function isWholeNetwork(network: string): boolean {
  const [a = 0, b = 0, c = 0, d = 0, length = 32] = network.split(/[./]/).map(Number);
  return (((a * 256 + b) * 256 + c) * 256 + d) % 2 ** (32 - length) === 0;
}

const network = z
  .string()
  .trim()
  .transform((given) => (given.includes("/") ? given : `${given}/32`))
  .pipe(z.cidrv4('must be an IPv4 address or network, such as "203.0.113.0/24"'))
  .refine(isWholeNetwork, 'must be the first address of its network, as "203.0.113.0/24" is, or an address alone');

export const networks = z
  .array(network)
  .min(1, "must name a network, or be left out")
  .max(50, "must have at most 50 networks");
