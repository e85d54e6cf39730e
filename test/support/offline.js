// Keeps every test, and every process that one starts, away from the network and from the developer's own accounts.
import { delimiter } from "node:path";
import { fileURLToPath } from "node:url";

for (const name of Object.keys(process.env)) {
  const isAccount = /^(AWS|PULUMI|DIGITALOCEAN|GITHUB|CUTOVER)_/.test(name) && name !== "DIGITALOCEAN_SPEC";
  if (isAccount) delete process.env[name];
}

const closedPort = "http://127.0.0.1:9";

Object.assign(process.env, {
  PULUMI_SKIP_UPDATE_CHECK: "true",
  PULUMI_DISABLE_AUTOMATIC_PLUGIN_ACQUISITION: "true",
  PULUMI_BACKEND_URL: closedPort,
  PULUMI_API: closedPort,
  AWS_EC2_METADATA_DISABLED: "true",
  AWS_CONFIG_FILE: "/dev/null",
  AWS_SHARED_CREDENTIALS_FILE: "/dev/null",
  AWS_ENDPOINT_URL: closedPort,
  DIGITALOCEAN_API_URL: closedPort,
  KUBECONFIG: fileURLToPath(new URL("no-cluster.yaml", import.meta.url)),
  PATH: [fileURLToPath(new URL("../../.tools/pulumi/bin", import.meta.url)), process.env.PATH].join(delimiter),
});
