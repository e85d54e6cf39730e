// Calls to EC2 through the AWS SDK, whose own retries are off: it would repeat a move whose reply was lost.
import type { Address as ElasticIp, EC2, EC2ClientConfig, Filter, Instance } from "@aws-sdk/client-ec2";
import * as z from "zod";
import type { Account } from "../../config/platforms/ec2.js";
import { codeOf, messageOf } from "../../contracts/errors.js";
import { BEFORE_PARSING, ForeignReply, isPassingCredentialFault, screenReplies } from "../../system/aws-faults.js";
import type { AwsReply } from "../../system/aws-faults.js";
import { withinTimeLimit } from "../../system/deadline.js";
import { registerSecret } from "../../system/secrets.js";
import { CALL_TIMEOUT_MS, CloudFault, foreignReply, noReply, retrying } from "../cloud.js";

/** Reads are eventually consistent, so a new instance or address can be unknown for this long. */
export const APPEARANCE_WAIT_MS = 4000;

const DENIED =
  /^(UnauthorizedOperation|AuthFailure|AccessDenied|InvalidClientTokenId|ExpiredToken|RequestExpired|SignatureDoesNotMatch|OptInRequired|Blocked)/;
const THROTTLED = /^(RequestLimitExceeded|Throttling)/;
/** Errors that pass by themselves: an instance is still pending. */
const NOT_YET = ["InvalidInstanceID", "IncorrectInstanceState", "IncorrectState"];

const serviceError = z.object({
  name: z.string(),
  message: z.string(),
  $metadata: z.object({ httpStatusCode: z.number().min(300) }),
});

type Call<T> = (ec2: EC2, options: { abortSignal: AbortSignal }) => Promise<T>;

function isFromEc2({ action, status, text, root }: AwsReply): boolean {
  return status < 300 ? root === `${action}Response` : /<Errors>\s*<Error>.*<Code>/s.test(text);
}

function faultOf(error: unknown, action: string): CloudFault {
  if (error instanceof CloudFault) return error;
  if (error instanceof ForeignReply) return foreignReply("EC2", action, error.status);
  const refusal = serviceError.safeParse(error).data;
  if (!refusal) return noReply("EC2", action, error, codeOf(error));
  const { name, $metadata } = refusal;
  const status = $metadata.httpStatusCode;
  const said = refusal.message.replace(/\s*Encoded authorization failure message.*/s, "").replace(/\.$/, "");
  const message = `EC2 answered ${action} with ${name}: ${said}.`;
  if (THROTTLED.test(name) || status === 429) {
    const hint = "The account is over its rate limit. Run the command again.";
    return new CloudFault("cloud-rate-limit", message, { hint, transient: true, retryAfterMs: 1000 });
  }
  if (DENIED.test(name) || status === 401 || status === 403) {
    const hint = `Use credentials that have not expired, and whose IAM policy allows ec2:${action}.`;
    return new CloudFault("cloud-denied", `${message} It needs valid credentials that allow ec2:${action}.`, { hint });
  }
  if (name.endsWith(".NotFound")) return new CloudFault("cloud-not-found", message);
  const transient = status >= 500 || NOT_YET.includes(name);
  const hint = "Run the command again.";
  return new CloudFault("cloud-error", message, { hint, transient, mayHaveActed: status >= 500 });
}

type Source = Extract<EC2ClientConfig["credentials"], (...args: never[]) => unknown>;

/**
 * Looks for credentials in the order of Pulumi's provider, which is written in Go: the configured profile, keys in the
 * environment, a web identity in the environment, and only then AWS_PROFILE. Left to itself, the JavaScript SDK puts
 * AWS_PROFILE first, and the two could act on different accounts.
 */
async function baseSource({ region, profile }: Account): Promise<Source> {
  const { AWS_ACCESS_KEY_ID: accessKeyId, AWS_SECRET_ACCESS_KEY: secretAccessKey, ...env } = process.env;
  if (profile === undefined && accessKeyId && secretAccessKey) {
    return () => Promise.resolve({ accessKeyId, secretAccessKey, sessionToken: env.AWS_SESSION_TOKEN || undefined });
  }
  const { fromIni, fromNodeProviderChain, fromTokenFile } = await import("@aws-sdk/credential-providers");
  const clientConfig = { region };
  if (profile !== undefined) return fromIni({ profile, clientConfig });
  return env.AWS_WEB_IDENTITY_TOKEN_FILE ? fromTokenFile({ clientConfig }) : fromNodeProviderChain({ clientConfig });
}

async function source(account: Account): Promise<Source> {
  const masterCredentials = await baseSource(account);
  if (!account.assumeRole) return masterCredentials;
  const { fromTemporaryCredentials } = await import("@aws-sdk/credential-providers");
  const { roleArn, externalId, sessionName } = account.assumeRole;
  return fromTemporaryCredentials({
    masterCredentials: masking(masterCredentials),
    params: { RoleArn: roleArn, ExternalId: externalId, RoleSessionName: sessionName },
    clientConfig: { region: account.region },
  });
}

function masking(resolve: Source): Source {
  return async () => {
    const credentials = await resolve();
    for (const value of [credentials.secretAccessKey, credentials.sessionToken ?? ""]) registerSecret(value);
    return credentials;
  };
}

export function credentialsFor(account: Account): Source {
  return masking(async () => {
    try {
      const resolve = await source(account);
      return await resolve();
    } catch (error) {
      const role = account.assumeRole ? ` for sts:AssumeRole on ${account.assumeRole.roleArn}` : "";
      if (isPassingCredentialFault(error)) {
        const message = `AWS credentials${role} could not be fetched, because no answer came from AWS: ${messageOf(error)}`;
        const hint = "Check this machine's network and any proxy, and run the command again.";
        throw new CloudFault("cloud-unreachable", message, { hint, transient: true, cause: error });
      }
      throw new CloudFault("no-credentials", `There are no usable AWS credentials${role}: ${messageOf(error)}`, {
        hint: "Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE, or run `aws sso login`.",
        cause: error,
      });
    }
  });
}

export class Ec2Client {
  readonly account: Account;
  private sdk: Promise<EC2> | undefined;

  constructor({ region, profile, assumeRole }: Account) {
    this.account = { region, profile, assumeRole };
  }

  /** Sends exactly one request. `action` is its name in IAM. */
  async once<T>(action: string, call: Call<T>, signal: AbortSignal, limitMs = CALL_TIMEOUT_MS): Promise<T> {
    const ec2 = await (this.sdk ??= this.load());
    try {
      return await withinTimeLimit(limitMs, signal, (abortSignal) => call(ec2, { abortSignal }));
    } catch (error) {
      signal.throwIfAborted();
      throw faultOf(error, action);
    }
  }

  /** For calls that are safe to repeat. Null stands for "not found". */
  async retried<T>(action: string, call: Call<T>, signal: AbortSignal): Promise<T | null> {
    try {
      return await retrying(() => this.once(action, call, signal), signal);
    } catch (error) {
      if (codeOf(error) === "cloud-not-found") return null;
      throw error;
    }
  }

  /** With no filters, every Elastic IP of the region. */
  async addresses(Filters: Filter[] | undefined, signal: AbortSignal): Promise<ElasticIp[]> {
    const reply = await this.retried("DescribeAddresses", (ec2, it) => ec2.describeAddresses({ Filters }, it), signal);
    return reply?.Addresses ?? [];
  }

  /** Reads every page: one may be short, or even empty, without being the last. */
  async instances(Filters: Filter[], signal: AbortSignal): Promise<Instance[]> {
    const instances: Instance[] = [];
    let NextToken: string | undefined;
    do {
      const input = { Filters, NextToken, MaxResults: 1000 };
      const page = await this.retried("DescribeInstances", (ec2, it) => ec2.describeInstances(input, it), signal);
      instances.push(...(page?.Reservations ?? []).flatMap((reservation) => reservation.Instances ?? []));
      NextToken = page?.NextToken;
    } while (NextToken);
    return instances;
  }

  private async load(): Promise<EC2> {
    // On Node 20 the SDK would print a notice about its own future into every command's output.
    process.env.AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED ??= "true";
    const { EC2 } = await import("@aws-sdk/client-ec2");
    const { region, profile } = this.account;
    const ec2 = new EC2({ region, profile, credentials: credentialsFor(this.account), maxAttempts: 1 });
    ec2.middlewareStack.add(screenReplies(isFromEc2), BEFORE_PARSING);
    return ec2;
  }
}
