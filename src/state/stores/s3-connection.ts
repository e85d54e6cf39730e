// How requests reach a bucket, with time limits and retries, and what their failures mean.
import { S3Client, type S3ClientConfig } from "@aws-sdk/client-s3";
import pRetry from "p-retry";
import type { StateConfig } from "../../contracts/config.js";
import { CutoverError, messageOf, type ErrorCode } from "../../contracts/errors.js";
import type { WriteOptions } from "../../contracts/store.js";
import {
  BEFORE_PARSING,
  ForeignReply,
  isPassingCredentialFault,
  screenReplies,
  type AwsReply,
} from "../../system/aws-faults.js";
import { proxyHandler } from "../../system/aws-proxy.js";
import { withinTimeLimit } from "../../system/deadline.js";
import { excerpt } from "../../system/printable.js";

const ACTIONS = "s3:ListBucket on the bucket, and s3:GetObject, s3:PutObject and s3:DeleteObject on the store's prefix";
const BAD_CREDENTIALS =
  /ProviderError$|^(InvalidAccessKeyId|SignatureDoesNotMatch|ExpiredToken|InvalidToken|TokenRefreshRequired)$/;
/** 409: another conditional write to the key was under way. */
const BUSY_STATUSES = [408, 409, 429, 500, 502, 503, 504];
/** How Cloudflare R2 answers a second write to a key within one second. */
const TOO_SOON = 429;

interface SdkError {
  name?: string;
  $metadata?: { httpStatusCode?: number; clockSkewCorrected?: boolean };
  $response?: { statusCode?: number; headers?: Record<string, string | undefined> };
  /** Set in the reply to a request that was signed for the wrong region. */
  Region?: string;
  /** Set on the bucket's own errors. */
  Code?: string;
}

function isFromS3({ action, status, headers, text, root }: AwsReply): boolean {
  if (status >= 300) return root === "Error" && text.includes("<Code>");
  if (action === "ListObjectsV2") return root?.startsWith("List") === true;
  if (headers["x-amz-request-id"] !== undefined) return true;
  // Not every service sends that id. A web server's page can have an ETag too, but is HTML or has a weak one.
  if (action === "DeleteObject") return status === 204;
  const isPage = headers["content-type"]?.includes("html") === true || /^\s*<(!doctype|html)/i.test(text);
  const hasEtag = headers.etag !== undefined && !headers.etag.startsWith("W/");
  return hasEtag && (action === "GetObject" ? !isPage : text.trim() === "");
}

/** What the store needs to know of whatever the SDK threw. */
class S3Failure extends Error {
  /** Such as "NoSuchKey". */
  readonly kind: string;
  /** Undefined if no reply came from the service itself. */
  readonly status: number | undefined;
  /** The bucket's region, where the reply names it. */
  readonly region: string | undefined;
  readonly transient: boolean;

  constructor(error: unknown) {
    super(messageOf(error), { cause: error });
    const { name = "", $metadata, $response, Region, Code } = error as SdkError;
    const isOnTheWay = error instanceof ForeignReply || (Code === undefined && isPassingCredentialFault(error));
    this.kind = isOnTheWay ? "" : name;
    this.status = isOnTheWay ? undefined : ($metadata?.httpStatusCode ?? $response?.statusCode);
    this.region = $response?.headers?.["x-amz-bucket-region"] ?? Region;
    const wasCutOff = (this.status === undefined || this.status === 200) && !BAD_CREDENTIALS.test(this.kind);
    const isBusy = BUSY_STATUSES.includes(this.status ?? 0) || name === "RequestTimeout";
    this.transient = wasCutOff || isBusy || $metadata?.clockSkewCorrected === true;
  }
}

export function failureOf(error: unknown): S3Failure {
  return error instanceof S3Failure ? error : new S3Failure(error);
}

export function unsafeBucket(location: string, what: string): CutoverError {
  return new CutoverError("store-unsafe", `The store ${location} ${what}, so it cannot keep two runs apart.`, {
    hint: "Use a service that honours If-None-Match and If-Match on PUT, such as Amazon S3 or MinIO, or a directory.",
  });
}

export function s3Error(location: string, error: unknown): CutoverError {
  const { kind, status, transient, cause } = failureOf(error);
  const said = excerpt(status === undefined ? messageOf(error) : `${status} ${kind}: ${messageOf(error)}`, 300);
  const failure = (code: ErrorCode, what: string, hint: string): CutoverError =>
    new CutoverError(code, `The store ${location} ${what} (${said}).`, { hint, transient, cause: error });

  if (cause instanceof ForeignReply) {
    const hint = "Check state.endpoint and any proxy on the way to it, then run the same command again.";
    return failure("store-failed", "did not answer for itself", hint);
  }
  if (status === 501) return unsafeBucket(location, "does not implement conditional writes");
  if (kind === "NoSuchBucket") {
    const hint = "Correct the bucket's name. For a new store, create the bucket first.";
    return failure("store-missing", "is in a bucket that does not exist", hint);
  }
  // Only a listing fails with NoSuchKey here. It means that the service took the bucket's name for a key.
  if (kind === "NoSuchKey") {
    const hint = "Take the bucket's name out of the endpoint, which names only the service.";
    return failure("store-failed", "cannot be listed", hint);
  }
  if (BAD_CREDENTIALS.test(kind)) {
    const hint =
      "Set or renew AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, which also take the keys of Spaces or R2. Or name a profile in state.profile.";
    return failure("store-credentials", "needs valid credentials", hint);
  }
  if (status === 401 || status === 403) return failure("store-denied", "refused access", `Allow ${ACTIONS}.`);
  if (status === TOO_SOON) return failure("store-busy", "asks for fewer requests", "Run the same command again.");
  if (status === 507) {
    return failure("store-full", "has no space left", "Free some space there, then run the same command again.");
  }
  const hint = "Check the network, state.endpoint and state.region, then run the same command again.";
  return status === undefined
    ? failure("store-unreachable", "cannot be reached", hint)
    : failure("store-failed", "failed a request", hint);
}

const REQUEST_LIMIT_MS = 10_000;
/** The first retry comes quickly: MinIO hangs up after refusing a write, which fails the next request on that connection. */
const RETRIES = { retries: 5, minTimeout: 10, factor: 3, randomize: true, maxRetryTime: 15_000 };
/**
 * The key can be written again within a second, unless another writer gets there first. So these tries stay close
 * together.
 */
const TOO_SOON_RETRIES = { retries: 12, minTimeout: 150, factor: 1.15, randomize: true, maxRetryTime: 8000 };

const isTooSoon = (error: unknown): boolean => failureOf(error).status === TOO_SOON;

const ignore = (): void => undefined;
/** With no logger of its own, the SDK prints advice to the console. */
const SILENT = { debug: ignore, info: ignore, warn: ignore, error: ignore };

export type S3State = Extract<StateConfig, { kind: "s3" }>;

export interface S3Connection {
  /** Undefined for Amazon S3 itself. */
  endpoint: string | undefined;
  /** The configured region, until a reply names the bucket's own. */
  region(): string;
  send<T>(
    request: (client: S3Client, options: { abortSignal: AbortSignal }) => Promise<T>,
    options?: WriteOptions,
  ): Promise<T>;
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
  // The settings are resolved here and then given to Pulumi, because its SDK does not read all the same variables and
  // files.
  const defaults = new S3Client({ profile }).config;
  const endpoint = state.endpoint ?? (await defaults.serviceConfiguredEndpoint?.());
  let region = state.region ?? (await defaults.region().catch(() => process.env.AWS_DEFAULT_REGION || "us-east-1"));
  const requestHandler = await proxyHandler();

  const createClient = (): S3Client => {
    const created = new S3Client({
      ...{ profile, endpoint, region, requestHandler },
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

  const send: S3Connection["send"] = (request, { isOptional = false } = {}) => {
    let triedRegion = region;
    const attempt = (): ReturnType<typeof request> => {
      triedRegion = region;
      const sent = withinTimeLimit(REQUEST_LIMIT_MS, null, (abortSignal) => request(client, { abortSignal }));
      return sent.catch((error: unknown) => Promise.reject(failureOf(error)));
    };
    const inTurn = (): ReturnType<typeof request> =>
      pRetry(attempt, { ...TOO_SOON_RETRIES, shouldRetry: ({ error }) => !isOptional && isTooSoon(error) });
    const shouldRetry = ({ error }: { error: Error }): boolean => {
      const { status, region: named, transient } = failureOf(error);
      if (isTooSoon(error)) return false;
      if (!named || named === triedRegion || ![301, 307, 400].includes(status ?? 0)) return transient;
      region = named;
      client = createClient();
      return true;
    };
    return pRetry(inTurn, { ...RETRIES, shouldRetry });
  };
  return { endpoint, region: () => region, send };
}
