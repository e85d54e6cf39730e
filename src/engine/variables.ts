/** Variables that would defeat recovery, redirect an operation, hide our plugins or write secrets to a file. */
const HARMFUL = [
  /^PULUMI_(SKIP|RETAIN)_CHECKPOINTS$/,
  /^PULUMI_(DIY_BACKEND|SELF_MANAGED_STATE)_RETAIN_CHECKPOINTS$/,
  /^PULUMI_(STACK|CONFIG|CONFIG_SECRET_KEYS|RUN_PROGRAM|CONTINUE_ON_ERROR|IGNORE_AMBIENT_PLUGINS|DEBUG_GRPC)$/,
  /^PULUMI_(OPTION|NODEJS)_/,
];

/** These change how state is laid out, which the repairs rely on where the backend is our own. */
const LAYOUT = /^PULUMI_(DIY_BACKEND|SELF_MANAGED_STATE)_(GZIP|ZSTD|LEGACY_LAYOUT)$/;

export function inheritedVariables({ ownBackend = false } = {}): Record<string, string> {
  const barred = ownBackend ? [...HARMFUL, LAYOUT] : HARMFUL;
  const kept = Object.entries(process.env).filter(
    (entry): entry is [string, string] => entry[1] !== undefined && !barred.some((pattern) => pattern.test(entry[0])),
  );
  return { ...Object.fromEntries(kept), PULUMI_SKIP_UPDATE_CHECK: "true" };
}
