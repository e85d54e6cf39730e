import type { Region } from "@pulumi/aws/types/enums/index.js";
import { Provider } from "@pulumi/aws/provider.js";
import type { Account } from "../../src/config/platforms/ec2.js";

/** It holds no keys: they would stay in the state, and a later destroy would use them after they had expired. */
export function providerFor({ region, profile, assumeRole }: Account, maxRetries?: number): Provider {
  return new Provider("aws", {
    region: region as Region,
    profile,
    assumeRoles: assumeRole && [assumeRole],
    maxRetries,
  });
}
