// Moving an Elastic IP without Pulumi.
import type { AssociateAddressRequest, Instance } from "@aws-sdk/client-ec2";
import { codeOf, messageOf } from "../../contracts/errors.js";
import type { Address, MoveAnswer } from "../../contracts/platform.js";
import { CloudFault, failedMove } from "../cloud/calls.js";
import { isInterface } from "./addresses.js";
import type { Ec2Client } from "./client.js";

/** Going back needs only what a move needs, so the look at the instance may not hold it up. */
const LOOK_MS = 1000;

type Target = Pick<AssociateAddressRequest, "InstanceId" | "NetworkInterfaceId">;

function targetOf(id: string, instance: Instance | undefined): Target {
  const state = instance?.State?.Name ?? "pending";
  if (state !== "running") {
    throw new CloudFault("cloud-error", `Instance ${id} is ${state}.`, { transient: state === "pending" });
  }
  // An instance's id is accepted only where it has a single interface.
  const interfaces = instance?.NetworkInterfaces ?? [];
  const primary = interfaces.find((one) => one.Attachment?.DeviceIndex === 0);
  return interfaces.length > 1 && primary ? { NetworkInterfaceId: primary.NetworkInterfaceId } : { InstanceId: id };
}

export class ElasticIpMover {
  /** Instances that EC2 has refused to take by their id. The next move to one needs the look, however slow. */
  private readonly needLook = new Set<string>();

  constructor(private readonly client: Ec2Client) {}

  async move(address: Address, machineId: string, signal: AbortSignal): Promise<MoveAnswer> {
    try {
      const input = { ...(await this.target(machineId, signal)), AllocationId: address.id, AllowReassociation: true };
      await this.client.once("AssociateAddress", (ec2, it) => ec2.associateAddress(input, it), signal);
      return { outcome: "done" };
    } catch (error) {
      if (/multiple interfaces/i.test(messageOf(error))) this.needLook.add(machineId);
      return failedMove(error, signal);
    }
  }

  /** It reads once and without retries, so that little time passes between the caller's look at its lease and the move. */
  private async target(id: string, signal: AbortSignal): Promise<Target> {
    if (isInterface(id)) return { NetworkInterfaceId: id };
    const [input, limitMs] = [{ InstanceIds: [id] }, this.needLook.has(id) ? undefined : LOOK_MS];
    const reply = await this.client
      .once("DescribeInstances", (ec2, it) => ec2.describeInstances(input, it), signal, limitMs)
      .catch((error: unknown) => {
        // Reads are eventually consistent, so a new instance can be unknown for a moment.
        if (codeOf(error) === "cloud-not-found")
          throw new CloudFault("cloud-error", messageOf(error), { transient: true });
        return null;
      });
    return reply ? targetOf(id, reply.Reservations?.[0]?.Instances?.[0]) : { InstanceId: id };
  }
}
