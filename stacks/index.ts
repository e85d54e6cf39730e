// The table of Pulumi programs that the engine's worker can run. Each is imported only when it is used.
import type { ProgramHost } from "./user.js";

export type { ProgramHost };

/** `args` is what the platform put in its ProgramCall, so each program declares its own type for it. */
export type Program = (args: never, host: ProgramHost) => unknown;

export const PROGRAMS: Record<string, () => Promise<{ program: Program }>> = {
  "cloud/release": async () => ({ program: (await import("./user.js")).cloudRelease }),
  "custom/address": async () => ({ program: (await import("./user.js")).customAddress }),
  "custom/release": async () => ({ program: (await import("./user.js")).customRelease }),
  "digitalocean/address": () => import("./digitalocean/address.js"),
  "digitalocean/balancer": () => import("./digitalocean/balancer.js"),
  "digitalocean/release": () => import("./digitalocean/release.js"),
  "ec2/address": () => import("./ec2/address.js"),
  "ec2/balancer": () => import("./ec2/balancer.js"),
  "ec2/release": () => import("./ec2/release.js"),
  "local/address": async () => ({ program: (await import("./local.js")).address }),
  "local/release": async () => ({ program: (await import("./local.js")).release }),
  user: async () => ({ program: (await import("./user.js")).listedStack }),
};
