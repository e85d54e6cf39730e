// Each release's requests and errors, from CloudWatch.
import type { MetricDataQuery } from "@aws-sdk/client-cloudwatch";
import type { Account } from "../../config/platforms/ec2.js";
import type { RequestQuery, Requests, Slice } from "../../contracts/analysis.js";
import { CloudFault } from "../cloud.js";
import { AwsClient, type Service } from "./aws-client.js";
import type * as Sdk from "./cloudwatch-sdk.js";

const MINUTE_MS = 60_000;
/** CloudWatch's figures for a minute are incomplete for this long after it. */
const SETTLING_MS = 2 * MINUTE_MS;
/** A request is counted once its minute has ended and has settled. */
export const COUNT_LAG_MS = MINUTE_MS + SETTLING_MS;

const LONGEST_MS = 60 * MINUTE_MS;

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
 * When a machine crashes or hangs, the balancer itself answers 502 or 504, and CloudWatch counts that for no target
 * group. So a group's requests that had no answer count as its errors, up to the number of those 502s and 504s. A
 * visitor who leaves causes a 460, which is not an error.
 */
function slicesOf([requests, ...answers]: Series[], balancerErrors: Series, now: Date): Slice[] {
  const minutes = [...(requests ?? [])].sort(([one], [other]) => other - one);
  return minutes.map(([minute, count]) => {
    const byStatus = answers.map((series) => series.get(minute) ?? 0);
    const unanswered = Math.max(0, count - byStatus.reduce((sum, answered) => sum + answered, 0));
    const dropped = Math.min(unanswered, balancerErrors.get(minute) ?? 0);
    const [, , clientErrors = 0, errors = 0] = byStatus;
    const agoMs = now.getTime() - minute - MINUTE_MS;
    return { agoMs, requests: count, errors: errors + dropped, clientErrors, answeredMs: [], leftMs: [] };
  });
}

export class AlbCounts extends AwsClient<typeof Sdk> {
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

  /** Counts the whole minutes that have settled. AWS charges for each read, so with a cursor it reads once a minute. */
  async requests(
    balancerArn: string,
    groupArn: string,
    { lastMs, cursor }: RequestQuery,
    now: Date,
    signal: AbortSignal,
  ): Promise<Requests> {
    const since = cursor === undefined ? now.getTime() - Math.min(lastMs, LONGEST_MS) : Number(cursor);
    const StartTime = new Date(Math.ceil(since / MINUTE_MS) * MINUTE_MS);
    const EndTime = new Date(Math.floor((now.getTime() - SETTLING_MS) / MINUTE_MS) * MINUTE_MS);
    const rest = { openMs: [], cursor: String(Math.max(StartTime.getTime(), EndTime.getTime())), hasProbes: true };
    if (EndTime <= StartTime) return { slices: [], ...rest };

    const LoadBalancer = balancerArn.replace(/^.*:loadbalancer\//, "");
    const TargetGroup = groupArn.replace(/^.*:/, "");
    const queries = GROUP_METRICS.map((name, index) => queryFor(`m${index}`, name, { LoadBalancer, TargetGroup }));
    const own = queryFor("balancer", "HTTPCode_ELB_5XX_Count", { LoadBalancer });
    const reply = await this.retried(
      "GetMetricData",
      { MetricDataQueries: [own, ...queries], StartTime, EndTime },
      signal,
    );
    if (!reply?.MetricDataResults?.every(({ StatusCode }) => StatusCode === "Complete"))
      throw new CloudFault("cloud-error", "CloudWatch gave only a part of the counts.", { transient: true });
    const seriesOf = ({ Id }: MetricDataQuery): Series => {
      const { Timestamps = [], Values = [] } = reply.MetricDataResults?.find((result) => result.Id === Id) ?? {};
      return new Map(Timestamps.map((time, index) => [time.getTime(), Values[index] ?? 0]));
    };
    return { slices: slicesOf(queries.map(seriesOf), seriesOf(own), now), ...rest };
  }
}
