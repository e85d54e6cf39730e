// The table of Pulumi programs that the engine's worker can run. Each is imported only when it is used.
import type { EnvironmentConfig } from "../src/contracts/config.js";

export interface ProgramHost {
  /** Loads the user's config in the worker, for programs that the user wrote. */
  config(): Promise<EnvironmentConfig>;
  /**
   * Runs a program that the user wrote, and waits for all that it started. Throws, so that Pulumi deletes nothing, if it
   * registers no resource or registers one after it has returned.
   */
  supervise: (program: () => unknown, options?: { mayBeEmpty?: boolean }) => Promise<unknown>;
}

/** `args` is what the platform put in its ProgramCall, so each program declares its own type for it. */
export type Program = (args: never, host: ProgramHost) => unknown;

export const PROGRAMS: Record<string, () => Promise<{ program: Program }>> = {
  "custom/address": () => import("./custom/address.js"),
  "custom/release": () => import("./custom/release.js"),
  "digitalocean/address": () => import("./digitalocean/address.js"),
  "digitalocean/release": () => import("./digitalocean/release.js"),
  "ec2/address": () => import("./ec2/address.js"),
  "ec2/release": () => import("./ec2/release.js"),
  "local/address": () => import("./local/address.js"),
  "local/release": () => import("./local/release.js"),
  user: () => import("./user/program.js"),
};
