import { readFileSync } from "node:fs";
import { defineConfig, digitalocean, ec2, loadEnv, local, sh, type MachineContext } from "cutover";

loadEnv();

const checks = [
  { path: "/healthz", fatalStatus: 500 },
  { path: "/version", version: { json: "version" } },
];

/** Runs the example app on a stock Ubuntu machine. */
function userData({ version }: MachineContext): string {
  const server = readFileSync(new URL("examples/app/server.js", import.meta.url), "base64");
  return sh`
    #!/bin/sh
    set -eu
    # At first boot, the machine's own updates may hold apt's locks.
    for _ in $(seq 100); do
      apt-get update && apt-get install -y nodejs && break
      sleep 3
    done
    echo ${server} | base64 -d > /opt/server.mjs

    cat > /etc/systemd/system/app.service <<'UNIT'
    [Service]
    ExecStart=/usr/bin/node /opt/server.mjs
    Environment=LISTEN_ON=0.0.0.0 PORT=80 CUTOVER_VERSION=${version}
    DynamicUser=yes
    AmbientCapabilities=CAP_NET_BIND_SERVICE
    Restart=always

    [Install]
    WantedBy=multi-user.target
    UNIT

    systemctl enable --now app.service
  `;
}

export default defineConfig({
  app: "example",
  // "s3://bucket/prefix" or a directory. Unset, it is .cutover beside this file.
  state: process.env.DEPLOY_STATE,
  environments: {
    // `npm start` deploys this one. Its waits are short, because a process boots at once.
    local: {
      platform: local({ port: Number(process.env.LOCAL_PORT || 8080), command: ["node", "examples/app/server.js"] }),
      checks,
      interval: "100ms",
      passes: 3,
      healthyDeadline: "30s",
      maxOutage: "5s",
      watch: "500ms",
      drain: "500ms",
      keepBlue: "10m",
    },
    // `npm run demo:fleet` deploys this one: three machines behind HAProxy.
    fleet: {
      platform: local({
        port: Number(process.env.LOCAL_PORT || 8081),
        command: ["node", "examples/app/server.js"],
        count: 3,
        balancer: true,
      }),
      checks,
      steps: [
        { weight: 10, for: "5s" },
        { weight: 50, for: "2s" },
      ],
      minRequests: 20,
      interval: "200ms",
      passes: 3,
      healthyDeadline: "30s",
      watch: "500ms",
      drain: "500ms",
    },
    // These two create real machines, which are billed. See docs/set-up-digitalocean.md and docs/set-up-aws.md.
    digitalocean: {
      platform: digitalocean({
        region: "nyc3",
        size: "s-1vcpu-1gb",
        image: "ubuntu-24-04-x64",
        firewall: true,
        userData,
      }),
      checks,
    },
    ec2: {
      platform: ec2({
        region: "us-east-1",
        instanceType: "t3.micro",
        ami: "/aws/service/canonical/ubuntu/server/24.04/stable/current/amd64/hvm/ebs-gp3/ami-id",
        userData,
      }),
      checks,
    },
  },
});
