// Each release's requests and errors, from CloudWatch.
import type { MetricDataQuery } from "@aws-sdk/client-cloudwatch";
import type { Account } from "../../config/platforms/ec2.js";
import type { Counts } from "../../contracts/analysis.js";
import { CloudFault } from "../cloud.js";
import { AwsClient, type Service } from "./aws-client.js";
import type * as Sdk from "./cloudwatch-sdk.js";

const MINUTE_MS = 60_000;
/** Until then, a minute's figures are partial. */
const SETTLING_MS = 2 * MINUTE_MS;
/** The rest of the request's minute, and then the settling. */
export const COUNT_LAG_MS = MINUTE_MS + SETTLING_MS;

const CLOUDWATCH: Service<typeof Sdk> = {
  name: "CloudWatch",
  iam: "cloudwatch",
  load: () => import("./cloudwatch-sdk.js"),
  isOwn: ({ headers }) => headers["x-amzn-requestid"] !== undefined,
};

const GROUP_METRICS = ["RequestCount", ...["2", "3", "4", "5"].map((digit) => `HTTPCode_Target_${digit}XX_Count`)];

/** Sums by minute. A minute in which nothing happened has no point. */
type Series = Map<number, number>;

function queryFor(Id: string, MetricName: string, dimensions: Record<string, string>): MetricDataQuery {
  const Dimensions = Object.entries(dimensions).map(([Name, Value]) => ({ Name, Value }));
  return {
    Id,
    MetricStat: { Metric: { Namespace: "AWS/ApplicationELB", MetricName, Dimensions }, Period: 60, Stat: "Sum" },
  };
}

/**
 * A machine that crashes or hangs makes the balancer's own 502 or 504, which CloudWatch gives to no group. So a group is
 * charged with its requests that had no answer, up to the number of those.
 */
function totalOf([requests, ...answers]: Series[], balancerErrors: Series): Counts {
  const total = { requests: 0, errors: 0 };
  for (const [minute, count] of requests ?? []) {
    const byStatus = answers.map((series) => series.get(minute) ?? 0);
    const unanswered = Math.max(
      0,
      byStatus.reduce((left, answered) => left - answered, count),
    );
    total.requests += count;
    total.errors += (byStatus.at(-1) ?? 0) + Math.min(unanswered, balancerErrors.get(minute) ?? 0);
  }
  return total;
}

export class AlbCounts extends AwsClient<typeof Sdk> {
  private last: { key: string; totals: Counts[] } | null = null;

  constructor(account: Account) {
    super(CLOUDWATCH, account);
  }

  /** Throws if the credentials may not read metrics. */
  async tryOnce(signal: AbortSignal): Promise<void> {
    const [StartTime, EndTime] = [new Date(Date.now() - MINUTE_MS), new Date()];
    await this.once(
      "GetMetricData",
      { MetricDataQueries: [queryFor("any", "RequestCount", {})], StartTime, EndTime },
      signal,
    );
  }

  /** For each group, over the whole minutes since then that have settled. Each read is charged for, so one is made a minute. */
  async totals(
    balancerArn: string,
    groupArns: string[],
    since: Date,
    now: Date,
    signal: AbortSignal,
  ): Promise<Counts[]> {
    const StartTime = new Date(Math.ceil(since.getTime() / MINUTE_MS) * MINUTE_MS);
    const EndTime = new Date(Math.floor((now.getTime() - SETTLING_MS) / MINUTE_MS) * MINUTE_MS);
    if (EndTime <= StartTime) return groupArns.map(() => ({ requests: 0, errors: 0 }));
    const key = JSON.stringify([groupArns, StartTime, EndTime]);
    if (this.last?.key === key) return this.last.totals;

    const LoadBalancer = balancerArn.replace(/^.*:loadbalancer\//, "");
    const byGroup = groupArns.map((arn, group) =>
      GROUP_METRICS.map((name, metric) =>
        queryFor(`g${group}m${metric}`, name, { LoadBalancer, TargetGroup: arn.replace(/^.*:/, "") }),
      ),
    );
    const own = queryFor("balancer", "HTTPCode_ELB_5XX_Count", { LoadBalancer });
    const reply = await this.retried(
      "GetMetricData",
      { MetricDataQueries: [own, ...byGroup.flat()], StartTime, EndTime },
      signal,
    );
    if (!reply?.MetricDataResults?.every(({ StatusCode }) => StatusCode === "Complete"))
      throw new CloudFault("cloud-error", "CloudWatch gave only a part of the counts.", { transient: true });
    const seriesOf = ({ Id }: MetricDataQuery): Series => {
      const { Timestamps = [], Values = [] } = reply.MetricDataResults?.find((result) => result.Id === Id) ?? {};
      return new Map(Timestamps.map((time, index) => [time.getTime(), Values[index] ?? 0]));
    };
    this.last = { key, totals: byGroup.map((queries) => totalOf(queries.map(seriesOf), seriesOf(own))) };
    return this.last.totals;
  }
}
