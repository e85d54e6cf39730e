// The configs that `init` writes, and the example app.
import { registryOf } from "./job.js";

/** As a key in an object literal, quoted only where it must be. */
function propertyName(name: string): string {
  return /^[A-Za-z]\w*$/.test(name) ? name : JSON.stringify(name);
}

/** The extension makes it a module whatever the project's "type" is. */
export const SERVER_FILE = "cutover-server.mjs";

export const SERVER_SOURCE = `// An example app. Yours needs the same: listen on PORT, report the version, and finish requests on SIGTERM.
import { createServer } from "node:http";

const version = process.env.CUTOVER_VERSION ?? "dev";

const server = createServer((request, response) => {
  const [path] = request.url.split("?");
  // Once it is shutting down, clients must not send more requests on their open connections.
  if (!server.listening) response.setHeader("connection", "close");
  response.setHeader("content-type", path === "/version" ? "application/json" : "text/plain");
  if (path === "/version") response.end(JSON.stringify({ version }));
  else if (path === "/healthz") response.end("ok\\n");
  else response.end(\`Hello from \${version}\\n\`);
});

server.listen(Number(process.env.PORT ?? 3000), "127.0.0.1", () => {
  console.log(\`\${version} is listening on port \${server.address().port}\`);
});

for (const signal of ["SIGTERM", "SIGINT"]) process.once(signal, () => server.close());
`;

/** It uses `__dirname`, which the config's loader provides, because `import.meta` is a type error in a CommonJS project. */
function preamble(names: string): string {
  return `import { readFileSync, statSync } from "node:fs";
import { parseEnv } from "node:util";
import { ${names} } from "cutover";

// Loads the .env beside this file, if there is one. Real variables win.
// process.loadEnvFile does the same, but loses the variable after a byte order mark or a line of spaces.
const envFile = \`\${__dirname}/.env\`;
if (statSync(envFile, { throwIfNoEntry: false })?.isDirectory() === false) {
  const text = new TextDecoder().decode(readFileSync(envFile)).replace(/^[ \\t]+(?=#|$)/gm, "");
  if (text.includes("\\uFFFD")) throw new Error(\`\${envFile} is not UTF-8. Save it as that.\`);
  for (const [name, value] of Object.entries(parseEnv(text))) process.env[name] ??= value;
}`;
}

export function localConfig(app: string, environment: string, port: number): string {
  return `${preamble("defineConfig, local")}

export default defineConfig({
  app: "${app}",
  environments: {
    ${propertyName(environment)}: {
      // The command gets PORT, CUTOVER_VERSION and CUTOVER_RELEASE. Visitors use http://127.0.0.1:${port}.
      platform: local({ port: ${port}, command: ["node", "${SERVER_FILE}"] }),
      checks: [{ path: "/healthz" }, { path: "/version", version: { json: "version" } }],

      // Short, so that a deploy takes seconds. The defaults suit production.
      interval: "200ms",
      passes: 3,
      healthyDeadline: "30s",
      maxOutage: "5s",
      watch: "1s",
      drain: "1s",
    },
  },
});
`;
}

const MACHINES = {
  digitalocean: [
    'region: "nyc3"',
    'size: "s-1vcpu-1gb"',
    'image: "ubuntu-24-04-x64"',
    '// Without a key of your account, DigitalOcean mails a root password for each machine.\n        // sshKeys: ["its id or fingerprint"]',
  ],
  ec2: [
    'region: "us-east-1"',
    'instanceType: "t3.micro"',
    'ami: "/aws/service/ami-amazon-linux-latest/al2023-ami-kernel-default-x86_64"',
  ],
};

const STATE = {
  digitalocean: `// A Spaces bucket, so that every runner shares it. Its keys go in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.
  state: {
    url: process.env.DEPLOY_STATE, // "s3://bucket/prefix". Unset: .cutover beside this file.
    endpoint: process.env.DEPLOY_STATE_ENDPOINT || undefined, // "https://nyc3.digitaloceanspaces.com"
    region: process.env.DEPLOY_STATE_REGION || undefined, // "nyc3"
  },`,
  ec2: `// "s3://bucket/prefix", so that every runner shares it. Unset: .cutover beside this file.
  state: process.env.DEPLOY_STATE,`,
};

/** Needs only python3 and systemd, which stock Ubuntu and Amazon Linux 2023 have, so a boot downloads nothing. */
const BOOT_SCRIPT = `
          #!/bin/sh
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
  return `${preamble(`defineConfig, ${platform}, sh`)}

export default defineConfig({
  app: "${app}",
  ${STATE[platform]}
  environments: {
    ${propertyName(environment)}: {
      platform: ${platform}({
${MACHINES[platform].map((option) => `        ${option},`).join("\n")}
        // Runs once, as root, on each new machine. Replace it with one that installs your app at this version.
        // The app must listen on every interface: the floating IP's traffic may not come in on the machine's own.
        userData: ({ version }) => sh\`${BOOT_SCRIPT}\`,
      }),
      checks: [{ path: "/healthz" }, { path: "/version", version: { json: "version" } }],
      // To roll back in one switch, keep the old machine for a while. It is billed until a deploy or prune removes it.
      // keepBlue: "1h",
    },
  },
});
`;
}

export interface ServiceChoice {
  image: string;
  domains: string[];
}

const LOGIN = `
        // For a private image. The workflows set both variables.
        ...(process.env.REGISTRY_PASSWORD
          ? { registry: { username: process.env.REGISTRY_USERNAME ?? "", password: process.env.REGISTRY_PASSWORD } }
          : {}),`;

export function serviceConfig(
  platform: keyof typeof MACHINES,
  app: string,
  environment: string,
  { image, domains }: ServiceChoice,
): string {
  const names = domains.map((name) => `"${name}"`).join(", ");
  const domain = domains.length > 1 ? `[${names}]` : names;
  const byVersion = `({ version }) => \`${image.replace(/:[^/]*$/, "")}:\${version}\``;
  return `${preamble(`defineConfig, ${platform}`)}

export default defineConfig({
  app: "${app}",
  ${STATE[platform]}
  environments: {
    ${propertyName(environment)}: {
      platform: ${platform}({
${MACHINES[platform].map((option) => `        ${option},`).join("\n")}
      }),
      service: {
        image: ${image.includes("@") ? `"${image}"` : byVersion},${registryOf(image).kind === "ecr" ? "" : LOGIN}
        // Where the app listens in its container. It gets this as PORT.
        port: 3000,
        ${domain ? `domain: ${domain},` : '// domain: "shop.example.com",'}
        // This needs \`secret\` from "cutover". Its docs/config.md has every key.
        // env: () => ({ DATABASE_URL: secret(process.env.DATABASE_URL) }),
      },
      checks: [{ path: "/" }],
    },
  },
});
`;
}
