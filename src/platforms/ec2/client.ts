// Calls to EC2.
import type { Address as ElasticIp, Filter, Instance } from "@aws-sdk/client-ec2";
import type { Account } from "../../config/platforms/ec2.js";
import { AwsClient, type Service } from "./aws-client.js";
import type * as Sdk from "./sdk.js";

/** Reads are eventually consistent, so a new instance or address can be unknown for this long. */
export const APPEARANCE_WAIT_MS = 4000;

const EC2: Service<typeof Sdk> = {
  name: "EC2",
  iam: "ec2",
  load: () => import("./sdk.js"),
  isOwn: ({ action, status, text, root }) =>
    status < 300 ? root === `${action}Response` : /<Errors>\s*<Error>.*<Code>/s.test(text),
};

export class Ec2Client extends AwsClient<typeof Sdk> {
  constructor(account: Account) {
    super(EC2, account);
  }

  /** With no filters, every Elastic IP of the region. */
  async addresses(Filters: Filter[] | undefined, signal: AbortSignal): Promise<ElasticIp[]> {
    return (await this.retried("DescribeAddresses", { Filters }, signal))?.Addresses ?? [];
  }

  /** Reads every page: one may be short, or even empty, without being the last. */
  async instances(Filters: Filter[], signal: AbortSignal): Promise<Instance[]> {
    const instances: Instance[] = [];
    let NextToken: string | undefined;
    do {
      const page = await this.retried("DescribeInstances", { Filters, NextToken, MaxResults: 1000 }, signal);
      instances.push(...(page?.Reservations ?? []).flatMap((reservation) => reservation.Instances ?? []));
      NextToken = page?.NextToken;
    } while (NextToken);
    return instances;
  }
}
