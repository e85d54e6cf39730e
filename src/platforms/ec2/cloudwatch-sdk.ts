// The part of AWS's SDK that reads an ALB's counts. Import this file with `import()`.
export { CloudWatchClient as Client, GetMetricDataCommand } from "@aws-sdk/client-cloudwatch";
