// An ALB's metrics, as CloudWatch gives them: one point a minute, and none where nothing happened. moto makes none.
import type { Reply } from "../clouds/faults.js";

export class Metrics {
  /** By metric and dimensions, and then by the minute's start in seconds. */
  private readonly sums = new Map<string, Map<number, number>>();

  reset() {
    this.sums.clear();
  }

  /** A request that its machine did not answer has no status. */
  count(balancerArn: string, groupArn: string, status: number | null, at = new Date()) {
    const [balancer, group] = [balancerArn.split(":loadbalancer/")[1], groupArn.split(":").at(-1)];
    const outcome =
      status === null
        ? `HTTPCode_ELB_5XX_Count ${balancer}`
        : `HTTPCode_Target_${String(status)[0]}XX_Count ${balancer} ${group}`;
    const minute = Math.floor(at.getTime() / 60_000) * 60;
    for (const key of [`RequestCount ${balancer} ${group}`, outcome]) {
      const series = this.sums.get(key) ?? new Map();
      this.sums.set(key, series.set(minute, (series.get(minute) ?? 0) + 1));
    }
  }

  /** GetMetricData, in the JSON protocol. */
  answer(body: string): Reply {
    const { MetricDataQueries, StartTime, EndTime } = JSON.parse(body);
    const MetricDataResults = MetricDataQueries.map(({ Id, MetricStat: { Metric } }) => {
      const key = [Metric.MetricName, ...(Metric.Dimensions ?? []).map(({ Value }) => Value)].join(" ");
      const points = [...(this.sums.get(key) ?? [])]
        .filter(([minute]) => minute >= StartTime && minute < EndTime)
        .reverse();
      return {
        Id,
        StatusCode: "Complete",
        Timestamps: points.map(([minute]) => minute),
        Values: points.map(([, sum]) => sum),
      };
    });
    const headers = { "content-type": "application/x-amz-json-1.0", "x-amzn-requestid": "1" };
    return { status: 200, headers, body: JSON.stringify({ MetricDataResults }) };
  }
}
