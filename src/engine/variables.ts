// Which of our own environment variables reach the worker, the CLI and all that it starts.

/**
 * Variables that would defeat recovery, redirect an operation, hide our plugins, change a preview's form or write
 * secrets to a file.
 */
const HARMFUL = [
  /^PULUMI_(SKIP|RETAIN)_CHECKPOINTS$/,
  /^PULUMI_(DIY_BACKEND|SELF_MANAGED_STATE)_RETAIN_CHECKPOINTS$/,
  /^PULUMI_(STACK|CONFIG|CONFIG_SECRET_KEYS|RUN_PROGRAM|CONTINUE_ON_ERROR|IGNORE_AMBIENT_PLUGINS|DEBUG_GRPC)$/,
  /^PULUMI_(ENABLE_STREAMING_JSON_PREVIEW|LOG_SECRETS)$/,
  /^PULUMI_(OPTION|NODEJS)_/,
];

/** These change how state is laid out, which the repairs rely on where the backend is our own. */
const LAYOUT = /^PULUMI_(DIY_BACKEND|SELF_MANAGED_STATE)_(GZIP|ZSTD|LEGACY_LAYOUT)$/;

const PROXY = /^(https?|grpc|all)_proxy$/i;

/**
 * Pulumi's processes call each other on loopback. Where a proxy is set, this gives the variable `name` with loopback added
 * to the first of `lists` that is set.
 */
export function exemptLoopback(name: string, lists: string[]): Record<string, string> {
  if (!Object.entries(process.env).some(([key, value]) => value && PROXY.test(key))) return {};
  const exempt = lists.map((list) => process.env[list]).find(Boolean);
  // Some clients understand "*" only when it is the whole list, so nothing is added to it.
  if (exempt === "*" && name !== "no_grpc_proxy") return {};
  return { [name]: [exempt, "127.0.0.1", "localhost"].filter(Boolean).join(",") };
}

export function inheritedVariables({ ownBackend = false } = {}): Record<string, string> {
  const barred = ownBackend ? [...HARMFUL, LAYOUT] : HARMFUL;
  const kept = Object.entries(process.env).filter(
    (entry): entry is [string, string] => entry[1] !== undefined && !barred.some((pattern) => pattern.test(entry[0])),
  );
  return {
    ...Object.fromEntries(kept),
    // Go never sends loopback to a proxy, but the gRPC of Node and Python does. Only gRPC reads this list.
    ...exemptLoopback("no_grpc_proxy", ["no_grpc_proxy", "no_proxy"]),
    PULUMI_SKIP_UPDATE_CHECK: "true",
  };
}
