// A door is a way into a machine that cutover closes by default, such as SSH passwords. This file says which doors a
// cloud's machines have closed, and who may still reach a machine's own port behind a balancer.
import { balancerOf } from "../config/platforms/fleet.js";
import type { Door } from "../contracts/doors.js";
import { invalid } from "../contracts/errors.js";
import type { JsonObject } from "../contracts/json.js";
import type { Compute, PlatformContext, ReleaseRequest } from "../contracts/platform.js";
import { withTodaysSsh, type FirewallSettings, type Guard, type Openings } from "./firewall.js";
import { requireRoomForSsh } from "./user-data.js";

/** A release's inputs. Where there is no release yet, these are the config's options, and a function counts as set. */
export type Given = Record<string, unknown>;

interface Cloud {
  kind: "digitalocean" | "ec2";
  userDataKibibytes: number;
  /** Whether cutover decides what reaches these machines, or at least tells the user's program. */
  decidesIngress: (given: Given) => boolean;
  /** Whether SSH refuses passwords on these machines even though cutover cannot log in to them. */
  refusesPasswords?: (given: Given) => boolean;
  /** Whether closing the port takes a firewall that these machines do not have anyway. */
  lacksFirewall?: (given: Given) => boolean;
  defersToOwnGroups?: (given: Given) => boolean;
  hidesMetadata: (given: Given, hasSsh: boolean) => boolean;
}

type CloudDoors = Required<
  Pick<Compute, "doors" | "assertCheckable" | "admitsRunners" | "withTodaysSsh" | "hasRoomForSsh">
>;

export function cloudDoors(
  cloud: Cloud,
  settings: FirewallSettings,
  context: PlatformContext,
): { compute: CloudDoors; guardFor: (request: ReleaseRequest, balancer: string | undefined) => Guard | undefined } {
  const { allow = [], checksFrom } = settings.firewall || {};
  const balancer = balancerOf({ kind: cloud.kind, options: settings });
  // A balancer that cutover made without a certificate filters nothing, so there is no harm in getting around it.
  const isPlain = balancer?.isNew === true && !balancer.hasCertificate;
  const today: Given = { ...settings };

  const portOf = ({ openPorts }: Partial<Openings>): number => openPorts?.[0] ?? context.endpoint.direct.port;
  const isGuardable = (given: Given): boolean =>
    balancer !== null && cloud.decidesIngress(given) && !allow.includes(portOf(given));

  const doors: CloudDoors["doors"] = (release) => {
    const { inputs, hasSsh } = release ?? { inputs: today, hasSsh: context.ssh !== undefined };
    const isCheckable = hasSsh || (checksFrom ?? inputs.checksFrom) !== undefined;
    const isPutOff = release?.addsNoFirewall && cloud.lacksFirewall?.(inputs);
    const closed: Record<Door, boolean> = {
      password: hasSsh || (cloud.refusesPasswords?.(inputs) ?? false),
      // If the checks could not reach a closed port, `assertCheckable` refuses a deploy. A rollback leaves it open.
      port: !isPutOff && isGuardable(inputs) && (isCheckable || (!release && !isPlain)),
      groups: cloud.defersToOwnGroups?.(inputs) ?? false,
      metadata: cloud.hidesMetadata(inputs, hasSsh),
    };
    return (Object.keys(closed) as Door[]).filter((door) => closed[door]);
  };

  function assertCheckable(): void {
    if (!isGuardable(today) || isPlain || context.ssh || checksFrom) return;
    throw invalid(
      "invalid-config",
      `environments.${context.environment}.platform.firewall.checksFrom is needed: only the balancer may reach a machine's own port, so without SSH the checks could not.`,
      'Add `ssh: true` to the environment, and the checks go through SSH. Or name the networks of your runners: firewall: { checksFrom: ["203.0.113.0/24"] }.',
    );
  }

  function hasRoomForSsh({ userData, instance }: JsonObject): boolean {
    try {
      requireRoomForSsh(userData as string | undefined, cloud.userDataKibibytes, context);
      return (instance as JsonObject | undefined)?.userDataBase64 === undefined;
    } catch {
      return false;
    }
  }

  return {
    compute: {
      ...{ doors, assertCheckable, admitsRunners: checksFrom !== undefined },
      withTodaysSsh: (inputs) => withTodaysSsh(inputs, settings, context),
      hasRoomForSsh,
    },
    guardFor({ inputs, hasSsh = context.ssh !== undefined, closed = doors({ inputs, hasSsh }) }, id) {
      if (!closed.includes("port")) return undefined;
      // Today's networks come first, because a rebuilt release is checked from where the runners are now.
      const from = checksFrom ?? (inputs as Partial<Openings>).checksFrom ?? [];
      return { port: portOf(inputs), from, balancer: id || null };
    },
  };
}
