import { loadConfig } from "../../src/config/load.js";
import { code, configText } from "../support/config-text.js";
import { createProject } from "../support/project.js";

const EC2 = 'region: "eu-west-1", instanceType: "t3.micro", ami: "ami-1"';
const CERTIFICATE = 'certificateArn: "arn:aws:acm:eu-west-1:123456789012:certificate/1"';
const LISTENER = "arn:aws:elasticloadbalancing:eu-west-1:123456789012:listener/app/a/1/2";
const SERVICE = { image: "shop:1", port: 3000 };
const QUERY = { name: "q", prometheus: "http://prometheus.test", query: "up" };

async function load(environment: object, platform = 'local({ port: 8080, command: ["x"], balancer: true })') {
  const project = await createProject({ config: configText(8080, { platform, environment, top: { state: "state" } }) });
  return loadConfig({ cwd: project.directory });
}

test("percentages are taken as people type them", async () => {
  const steps = [
    { weight: "5%", for: "5 min" },
    { weight: 25, pause: true },
    { weight: 50, for: "1m", pause: false },
  ];

  expect(await load({ steps, maxErrorRate: " 0,5 % " })).toMatchObject({
    steps: [
      { weight: 5, forMs: 300_000 },
      { weight: 25, forMs: null },
      { weight: 50, forMs: 60_000 },
    ],
    ...{ maxErrorRate: 0.005, minRequests: 300 },
  });
});

test("behind a certificate, a service speaks HTTP on port 80, takes no hold, and drains for longer on an ALB", async () => {
  const environment = { service: SERVICE, endpoint: { host: "shop.example.com" }, drain: undefined };

  const config = await load(environment, `ec2({ ${EC2}, balancer: { ${CERTIFICATE} } })`);

  expect(config).toMatchObject({
    endpoint: { protocol: "https", port: 443, direct: { protocol: "http", port: 80 } },
    maxHoldMs: 0,
    drainMs: 120_000,
  });
  expect(await config.service.spec({ environment: "test" })).toMatchObject({ publicPort: 80, isBehindBalancer: true });
});

test("an unset secret in a query stops only what builds", async () => {
  const headers = { authorization: code("secret(process.env.NO_SUCH_TOKEN)") };

  const { unsetSecrets } = await load({ analysis: [{ ...QUERY, max: 1, headers }] });

  expect(unsetSecrets).toEqual([
    { where: expect.stringContaining("analysis[0].headers.authorization"), neededFor: "build" },
  ]);
});

test.each([
  [{ steps: [{ weight: 0.05, for: "1m" }] }, "steps[0].weight must be a whole percentage"],
  [{ steps: [{ weight: 100, for: "1m" }] }, "The move to 100% follows the last step"],
  [{ steps: [{ weight: 5 }] }, "steps[0] must have either `for`"],
  [{ steps: [{ weight: 5, for: "1m", pause: true }] }, "steps[0] must have either `for`"],
  [{ steps: [{ weight: 5, for: 60 }] }, "steps[0].for needs a unit"],
  [{ steps: [25, 25].map((weight) => ({ weight, pause: true })) }, "steps[1].weight must be higher"],
  [{ maxErrorRate: 0.02 }, 'maxErrorRate must be a percentage with its sign, such as "2%"'],
  [{ maxErrorRate: "2%", watch: "0s" }, "maxErrorRate has no time to judge in"],
  [{ analysis: [{ ...QUERY, max: 1 }], watch: "0s" }, "analysis has no time to judge in"],
  [{ analysis: [QUERY] }, "analysis[0].max or `min` is needed"],
  [{ analysis: [{ ...QUERY, min: 2, max: 1 }] }, "analysis[0].min is above `max`"],
  [{ analysis: [{ ...QUERY, prometheus: "localhost:9090", max: 1 }] }, "must be an http or https URL"],
  [{ endpoint: { protocol: "https" } }, "must be http with the local balancer"],
])("%j is refused", async (environment, message) => {
  await expect(load(environment)).rejects.toThrow(message);
});

test.each([
  ["count: 2", {}, "count above 1 needs `balancer`"],
  ["count: 51, balancer: true", {}, "count must be at most 50"],
  ['balancer: true, address: "203.0.113.7"', {}, "address does not go with `balancer`"],
  ['balancer: { subnetIds: ["subnet-1"] }', {}, "subnets in two zones"],
  [
    `balancer: { listenerArn: "${LISTENER.replace("/app/", "/net/")}" }`,
    {},
    "a listener of an Application Load Balancer",
  ],
  [`balancer: { listenerArn: "${LISTENER}", ${CERTIFICATE} }`, {}, "certificateArn is not a known key"],
  [`balancer: { ${CERTIFICATE} }`, {}, "endpoint.host is needed"],
  ["balancer: true", { endpoint: { protocol: "https" } }, "only if the balancer is given a certificate"],
  [
    "balancer: true",
    { service: { ...SERVICE, domain: "shop.example.com" } },
    "service.domain does not go with `balancer`",
  ],
  ["balancer: true", { service: SERVICE, maxHold: "5s" }, "needs no hold"],
])("ec2({ %s }) with %j is refused", async (options, environment, message) => {
  await expect(load(environment, `ec2({ ${EC2}, ${options} })`)).rejects.toThrow(message);
});
