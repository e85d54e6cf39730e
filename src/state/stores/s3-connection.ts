// How requests reach a bucket: its endpoint, region and credentials, with time limits and retries.
import { S3Client, type S3ClientConfig } from "@aws-sdk/client-s3";
import pRetry from "p-retry";
import type { StateConfig } from "../../contracts/config.js";
import { BEFORE_PARSING, screenReplies } from "../../system/aws-faults.js";
import { withinTimeLimit } from "../../system/deadline.js";
import { failureOf, isFromS3 } from "./s3-errors.js";

const REQUEST_LIMIT_MS = 10_000;
/** The first comes quickly: MinIO hangs up after refusing a write, which fails the next request on that connection. */
const RETRIES = { retries: 5, minTimeout: 10, factor: 3, randomize: true, maxRetryTime: 15_000 };

const ignore = (): void => undefined;
/** With no logger of its own, the SDK prints advice to the console. */
const SILENT = { debug: ignore, info: ignore, warn: ignore, error: ignore };

export type S3State = Extract<StateConfig, { kind: "s3" }>;

export interface S3Connection {
  /** Undefined for Amazon's own. */
  endpoint: string | undefined;
  /** The bucket's own, once a reply has named it. */
  region(): string;
  send<T>(request: (client: S3Client, options: { abortSignal: AbortSignal }) => Promise<T>): Promise<T>;
}

/** Where AWS_PROFILE is set as well as keys, Pulumi takes the keys, and this SDK would take the profile. */
function keysFromEnvironment(): S3ClientConfig["credentials"] {
  const { AWS_ACCESS_KEY_ID: accessKeyId, AWS_SECRET_ACCESS_KEY: secretAccessKey, AWS_SESSION_TOKEN } = process.env;
  if (!accessKeyId || !secretAccessKey) return undefined;
  return { accessKeyId, secretAccessKey, sessionToken: AWS_SESSION_TOKEN || undefined };
}

export async function connect(state: S3State): Promise<S3Connection> {
  process.env.AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED ??= "true";
  const { profile } = state;
  // Settled here and then given to Pulumi too, because its SDK does not read all of the same variables and files.
  const defaults = new S3Client({ profile }).config;
  const endpoint = state.endpoint ?? (await defaults.serviceConfiguredEndpoint?.());
  let region = state.region ?? (await defaults.region().catch(() => process.env.AWS_DEFAULT_REGION || "us-east-1"));

  const createClient = (): S3Client => {
    const created = new S3Client({
      ...{ profile, endpoint, region },
      credentials: profile === undefined ? keysFromEnvironment() : undefined,
      forcePathStyle: endpoint !== undefined,
      maxAttempts: 1,
      logger: SILENT,
      // Many other services refuse the checksums that the SDK adds by default.
      requestChecksumCalculation: "WHEN_REQUIRED",
      responseChecksumValidation: "WHEN_REQUIRED",
    });
    created.middlewareStack.add(screenReplies(isFromS3), BEFORE_PARSING);
    return created;
  };
  let client = createClient();

  const send: S3Connection["send"] = (request) => {
    let triedRegion = region;
    const attempt = (): ReturnType<typeof request> => {
      triedRegion = region;
      const sent = withinTimeLimit(REQUEST_LIMIT_MS, null, (abortSignal) => request(client, { abortSignal }));
      return sent.catch((error: unknown) => Promise.reject(failureOf(error)));
    };
    const shouldRetry = ({ error }: { error: Error }): boolean => {
      const { status, region: named, transient } = failureOf(error);
      if (!named || named === triedRegion || ![301, 307, 400].includes(status ?? 0)) return transient;
      region = named;
      client = createClient();
      return true;
    };
    return pRetry(attempt, { ...RETRIES, shouldRetry });
  };
  return { endpoint, region: () => region, send };
}
