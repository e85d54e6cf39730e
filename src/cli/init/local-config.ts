import { propertyName } from "./property-name.js";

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

export function localConfig(app: string, environment: string, port: number): string {
  return `import { defineConfig, local } from "cutover";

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
