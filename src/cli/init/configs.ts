// The configs that `init` writes, and their example apps.
import { indent, lines, registryOf } from "./job.js";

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

export const BOOT_FILE = "cutover-boot.ts";

/** Needs only python3 and systemd, which stock Ubuntu and Amazon Linux 2023 have, so a boot downloads nothing. */
export const BOOT_SOURCE = `// Runs once, as root, on each new machine. Replace it with a script that installs your app at this version.
// The app must listen on every interface: the floating IP's traffic may not come in on the machine's own.
import { sh, type MachineContext } from "cutover";

export const userData = ({ version }: MachineContext) => sh\`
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
\`;
`;

export interface Names {
  app: string;
  environment: string;
}

export interface ServiceChoice {
  image: string;
  domains: string[];
}

type Cloud = keyof typeof MACHINES;

const MACHINES = {
  digitalocean: ['region: "nyc3"', 'size: "s-1vcpu-1gb"', 'image: "ubuntu-24-04-x64"'],
  ec2: [
    'region: "us-east-1"',
    'instanceType: "t3.micro"',
    'ami: "/aws/service/ami-amazon-linux-latest/al2023-ami-kernel-default-x86_64"',
  ],
};

const ABOUT_STATE = '// "s3://bucket/prefix" for a team or a pipeline. Unset: .cutover';

const STATE = {
  digitalocean: {
    variables: [
      "const { DEPLOY_STATE: url, DEPLOY_STATE_ENDPOINT: endpoint, DEPLOY_STATE_REGION: region } = process.env;",
    ],
    top: [`state: { url, endpoint, region }, ${ABOUT_STATE}`],
  },
  ec2: { top: [`state: process.env.DEPLOY_STATE, ${ABOUT_STATE}`] },
};

const LONGEST_LINE = 120;
/** That of an environment's keys. */
const INDENT = 6;

/** One of an environment's keys, on one line if that fits. */
function objectKey(start: string, fields: string[], end: string): string {
  const line = `${start} ${fields.join(", ")} ${end}`;
  return INDENT + line.length <= LONGEST_LINE ? line : lines(start, ...fields.map((field) => `  ${field},`), end);
}

interface Parts {
  imports?: string[];
  variables?: string[];
  top?: string[];
  /** The environment's. */
  keys: string[];
}

function configText(platform: string, { app, environment }: Names, parts: Parts): string {
  const { imports = [], variables = [], top = [], keys } = parts;
  return `${lines(`import { defineConfig, ${platform}, loadEnv } from "cutover";`, ...imports)}

${lines("loadEnv(); // the .env beside this file, if there is one", ...variables)}

export default defineConfig({
${indent(2, lines(`app: "${app}",`, ...top))}
  environments: {
    ${propertyName(environment)}: {
${indent(INDENT, lines(...keys))}
    },
  },
});
`;
}

const EXAMPLE_CHECKS = 'checks: [{ path: "/healthz" }, { path: "/version", version: { json: "version" } }],';

export function localConfig(names: Names, port: number): string {
  const keys = [
    `platform: local({ port: ${port}, command: ["node", "${SERVER_FILE}"] }),`,
    EXAMPLE_CHECKS,
    "// Short, so that a deploy takes seconds. The defaults suit production.",
    'interval: "200ms", passes: 3, healthyDeadline: "30s", maxOutage: "5s", watch: "1s", drain: "1s",',
  ];
  return configText("local", names, { keys });
}

/** TypeScript wants the boot script imported by its compiled name, which a config in JavaScript cannot resolve. */
export function cloudConfig(platform: Cloud, names: Names, isTypeScript: boolean): string {
  // On EC2 a release has a firewall unasked. A droplet without one would take root's mailed password from anywhere.
  const options = [...MACHINES[platform], ...(platform === "digitalocean" ? ["firewall: true"] : []), "userData"];
  return configText(platform, names, {
    ...STATE[platform],
    imports: [`import { userData } from "./${isTypeScript ? BOOT_FILE.replace(/ts$/, "js") : BOOT_FILE}";`],
    keys: [objectKey(`platform: ${platform}({`, options, "}),"), EXAMPLE_CHECKS],
  });
}

/** For a private image. The workflows set both variables. */
const LOGIN = "registry: { username: process.env.REGISTRY_USERNAME, password: process.env.REGISTRY_PASSWORD }";

export function serviceConfig(platform: Cloud, names: Names, { image, domains }: ServiceChoice): string {
  const list = domains.map((name) => `"${name}"`).join(", ");
  const byVersion = `({ version }) => \`${image.replace(/:[^/]*$/, "")}:\${version}\``;
  const service = [
    `image: ${image.includes("@") ? `"${image}"` : byVersion}`,
    ...(registryOf(image).kind === "ecr" ? [] : [LOGIN]),
    "port: 3000",
    ...(domains.length === 0 ? [] : [`domain: ${domains.length > 1 ? `[${list}]` : list}`]),
  ];
  return configText(platform, names, {
    ...STATE[platform],
    keys: [
      objectKey(`platform: ${platform}({`, MACHINES[platform], "}),"),
      objectKey("service: {", service, "},"),
      'checks: [{ path: "/" }],',
    ],
  });
}
