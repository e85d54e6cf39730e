import { codeOf, CutoverError, messageOf } from "../../contracts/errors.js";
import { excerpt } from "../../system/printable.js";
import { TimeLimitError } from "../../system/time-limit.js";

const ACTIONS = "s3:ListBucket on the bucket, and s3:GetObject, s3:PutObject and s3:DeleteObject on the store's prefix";
const BAD_CREDENTIALS = /^(InvalidAccessKeyId|SignatureDoesNotMatch|ExpiredToken|InvalidToken|TokenRefreshRequired)$/;

interface SdkError {
  name?: string;
  $metadata?: { httpStatusCode?: number; clockSkewCorrected?: boolean };
  $response?: { statusCode?: number; headers?: Record<string, string | undefined> };
  /** In the reply to a request that was signed for the wrong region. */
  Region?: string;
}

export interface S3Failure {
  name: string;
  /** Undefined if no reply came. */
  status: number | undefined;
  /** The bucket's region, where the reply names it. */
  region: string | undefined;
  transient: boolean;
}

export function failureOf(error: unknown): S3Failure {
  const { name = "", $metadata, $response, Region } = error as SdkError;
  const status = $metadata?.httpStatusCode ?? $response?.statusCode;
  const wasCutOff = error instanceof TimeLimitError || /^E[A-Z_]+$/.test(codeOf(error)?.replace(/^ERR_.*/, "") ?? "");
  // 409: another conditional write to the key was under way.
  const isBusy = [408, 409, 429, 500, 502, 503, 504].includes(status ?? 0) || name === "RequestTimeout";
  const transient = wasCutOff || isBusy || $metadata?.clockSkewCorrected === true;
  return { name, status, region: $response?.headers?.["x-amz-bucket-region"] ?? Region, transient };
}

export function unsafeBucket(location: string, what: string): CutoverError {
  return new CutoverError("store-unsafe", `The store ${location} ${what}, so it cannot keep two runs apart.`, {
    hint: "Use a service that honours If-None-Match and If-Match on PUT, such as Amazon S3 or MinIO, or a directory.",
  });
}

export function s3Error(location: string, error: unknown): CutoverError {
  const { name, status, transient } = failureOf(error);
  const said = excerpt(status === undefined ? messageOf(error) : `${status} ${name}: ${messageOf(error)}`, 300);
  const failure = (code: string, what: string, hint: string): CutoverError =>
    new CutoverError(code, `The store ${location} ${what} (${said}).`, { hint, transient, cause: error });

  if (status === 501) return unsafeBucket(location, "does not implement conditional writes");
  if (name === "NoSuchBucket") {
    const hint = "Correct state in the config. For a new environment, create the bucket first.";
    return failure("store-missing", "is in a bucket that does not exist", hint);
  }
  if (name === "CredentialsProviderError" || name === "TokenProviderError" || BAD_CREDENTIALS.test(name)) {
    const hint = "Set or renew AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or name a profile in state.profile.";
    return failure("store-credentials", "needs valid credentials", hint);
  }
  if (status === 401 || status === 403) return failure("store-denied", "refused access", `Allow ${ACTIONS}.`);
  if (status === 507) {
    return failure("store-full", "has no space left", "Free some space there, then run the same command again.");
  }
  const hint = "Check the network, state.endpoint and state.region, then run the same command again.";
  return status === undefined
    ? failure("store-unreachable", "cannot be reached", hint)
    : failure("store-failed", "failed a request", hint);
}
