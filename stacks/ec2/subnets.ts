import { getInstanceTypeOfferingsOutput } from "@pulumi/aws/ec2/getInstanceTypeOfferings.js";
import { getSubnetsOutput } from "@pulumi/aws/ec2/getSubnets.js";
import type { Provider } from "@pulumi/aws/provider.js";
import type { Input, Output } from "@pulumi/pulumi";
import { CutoverError } from "../../src/contracts/errors.js";

type Filter = { name: string; values: Input<string[]> };

/** The default VPC has one in each zone. */
export const DEFAULT_SUBNETS: Filter = { name: "default-for-az", values: ["true"] };

/** A plain error would be blamed on the program, which is not the user's. */
export function networkFault(message: string): CutoverError {
  return new CutoverError("program-failed", message, { hint: "Change that, and run the command again." });
}

/** The subnets come in a fixed order. If there are fewer than `least`, `lack` is the error. */
export function findSubnets(filters: Filter[], least: number, lack: string, provider: Provider): Output<string[]> {
  return getSubnetsOutput({ filters }, { provider }).ids.apply((ids) => {
    if (ids.length < least) throw networkFault(lack);
    return [...ids].sort();
  });
}

/** Not every zone offers every instance type. For example, one zone of us-east-1 has no t3. */
export function inZonesThatOffer(instanceType: string, provider: Provider): Filter {
  const filters = [{ name: "instance-type", values: [instanceType] }];
  const { locations } = getInstanceTypeOfferingsOutput({ filters, locationType: "availability-zone" }, { provider });
  return { name: "availability-zone", values: locations };
}
