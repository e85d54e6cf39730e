// The options `count` and `balancer`, as far as the platforms have them in common.
import * as z from "zod";
import type { PlatformDefinition } from "../../contracts/config.js";
import { complainer, either } from "../fields.js";
import type { FirewallSetting } from "./inputs.js";

/** More would not keep within DigitalOcean's rate limit, and have not been measured. */
const MOST_MACHINES = 50;

export interface FleetOptions<Balancer> {
  /** Machines in a release, at most 50. Above 1 it needs `balancer`. Default: 1. */
  count?: number | undefined;
  /** A load balancer in place of the floating IP. `true` makes one. It cannot be added to a live environment. */
  balancer?: boolean | Balancer | undefined;
}

/** `balancer` parses to undefined where there is none. */
export function fleetFields<Balancer>(choose: (value: unknown) => z.ZodType<Balancer>): {
  count: z.ZodType<number>;
  balancer: z.ZodOptional<z.ZodType<Balancer | undefined>>;
} {
  return {
    count: z.int().min(1).max(MOST_MACHINES).default(1),
    balancer: either<Balancer | undefined>((value) => {
      if (value === false) return z.unknown().transform(() => undefined);
      return z.preprocess((given) => (given === true ? {} : given), choose(value));
    }).optional(),
  };
}

export function checkCount(
  {
    count,
    balancer,
    address,
    firewall,
  }: {
    count: number;
    balancer?: object | undefined;
    address?: string | undefined;
    firewall?: FirewallSetting | undefined;
  },
  context: z.RefinementCtx,
): void {
  const complain = complainer(context);
  if (count > 1 && !balancer) complain("count", "above 1 needs `balancer`, since a floating IP reaches one machine");
  if (balancer && address !== undefined) complain("address", "does not go with `balancer`, which has its own");
  if (!balancer && firewall && firewall.checksFrom)
    complain("firewall.checksFrom", "needs `balancer`: without one, visitors come to the machine's own port");
}

/** Null if the platform has no balancer. */
export function balancerOf({ kind, options }: PlatformDefinition): { isNew: boolean; hasCertificate: boolean } | null {
  // Where the platform has an unknown key, the checks of the other keys still run, with no options.
  const { balancer } = (options ?? {}) as { balancer?: Record<string, unknown> };
  if (kind === "custom" || !balancer) return null;
  return {
    isNew: (balancer.id ?? balancer.listenerArn ?? balancer.ruleArn) === undefined,
    hasCertificate: (balancer.certificateArn ?? balancer.certificateName) !== undefined,
  };
}
