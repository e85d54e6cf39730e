import { propertyName } from "./property-name.js";

const MACHINES = {
  digitalocean: ['region: "nyc3"', 'size: "s-1vcpu-1gb"', 'image: "ubuntu-24-04-x64"'],
  ec2: [
    'region: "us-east-1"',
    'instanceType: "t3.micro"',
    'ami: "/aws/service/ami-amazon-linux-latest/al2023-ami-kernel-default-x86_64"',
  ],
};

/** Needs only python3 and systemd, which stock Ubuntu and Amazon Linux 2023 have, so a boot downloads nothing. */
const BOOT_SCRIPT = `#!/bin/sh
set -eu
mkdir -p /opt/app/www
echo 'ok' > /opt/app/www/healthz
echo '{"version":"\${version}"}' > /opt/app/www/version
echo 'Hello from \${version}' > /opt/app/www/index.html
chmod -R a+rX /opt/app

cat > /etc/systemd/system/app.service <<'UNIT'
[Unit]
Description=Example app
After=network.target

[Service]
ExecStart=/usr/bin/python3 -m http.server 80 --directory /opt/app/www
DynamicUser=yes
AmbientCapabilities=CAP_NET_BIND_SERVICE
Restart=always

[Install]
WantedBy=multi-user.target
UNIT

systemctl daemon-reload
systemctl enable --now app.service
`;

export function cloudConfig(platform: keyof typeof MACHINES, app: string, environment: string): string {
  return `import { defineConfig, ${platform} } from "cutover";

export default defineConfig({
  app: "${app}",
  // "s3://bucket/prefix", so that every runner shares it. Unset: .cutover beside this file.
  state: process.env.DEPLOY_STATE,
  environments: {
    ${propertyName(environment)}: {
      platform: ${platform}({
${MACHINES[platform].map((option) => `        ${option},`).join("\n")}
        // Runs once, as root, on each new machine. Replace it with one that installs your app at this version.
        // The app must listen on every interface: the floating IP's traffic may not come in on the machine's own.
        userData: ({ version }) => \`${BOOT_SCRIPT}\`,
      }),
      checks: [{ path: "/healthz" }, { path: "/version", version: { json: "version" } }],
      // To roll back in one switch, keep the old machine for a while. It is billed until a deploy or prune removes it.
      // keepBlue: "1h",
    },
  },
});
`;
}
