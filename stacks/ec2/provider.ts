import type { Region } from "@pulumi/aws/types/enums/index.js";
import { Provider } from "@pulumi/aws/provider.js";
import type { Account } from "../../src/config/platforms/ec2.js";

/**
 * The provider is given no credentials. They would stay in the state, and a later destroy would use them after they
 * expired.
 */
export function providerFor({ region, profile, assumeRole }: Account, maxRetries?: number): Provider {
  return new Provider("aws", {
    region: region as Region,
    profile,
    assumeRoles: assumeRole && [assumeRole],
    maxRetries,
  });
}
