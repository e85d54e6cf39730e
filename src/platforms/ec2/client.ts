// Calls to EC2 through the AWS SDK, whose own retries are off: it would repeat a move whose reply was lost.
import type { Address as ElasticIp, EC2Client, EC2ClientConfig, Filter, Instance } from "@aws-sdk/client-ec2";
import * as z from "zod";
import type { Account } from "../../config/platforms/ec2.js";
import { codeOf, messageOf } from "../../contracts/errors.js";
import { BEFORE_PARSING, ForeignReply, isPassingCredentialFault, screenReplies } from "../../system/aws-faults.js";
import type { AwsReply } from "../../system/aws-faults.js";
import { withinTimeLimit } from "../../system/deadline.js";
import { registerSecret } from "../../system/secrets.js";
import { CALL_TIMEOUT_MS, CloudFault, foreignReply, noReply, retrying } from "../cloud.js";
import type * as Sdk from "./sdk.js";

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

/** Its name in IAM. */
type Action = { [Name in keyof typeof Sdk]: Name extends `${infer Stem}Command` ? Stem : never }[keyof typeof Sdk];
type Command<A extends Action> = InstanceType<(typeof Sdk)[`${A}Command`]>;
type Input<A extends Action> = Command<A>["input"];
type Output<A extends Action> = Awaited<ReturnType<ReturnType<Command<A>["resolveMiddleware"]>>>["output"];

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
  private ec2: EC2Client | undefined;

  constructor({ region, profile, assumeRole }: Account) {
    this.account = { region, profile, assumeRole };
  }

  /** Sends exactly one request. */
  async once<A extends Action>(action: A, input: Input<A>, signal: AbortSignal, limitMs?: number): Promise<Output<A>> {
    const sdk = await import("./sdk.js");
    const ec2 = (this.ec2 ??= this.connect(sdk));
    const Command = sdk[`${action}Command`] as new (input: unknown) => Parameters<EC2Client["send"]>[0];
    try {
      return await withinTimeLimit(limitMs ?? CALL_TIMEOUT_MS, signal, (own) =>
        ec2.send(new Command(input), { abortSignal: own }),
      );
    } catch (error) {
      signal.throwIfAborted();
      throw faultOf(error, action);
    }
  }

  /** For calls that are safe to repeat. Null stands for "not found". */
  async retried<A extends Action>(action: A, input: Input<A>, signal: AbortSignal): Promise<Output<A> | null> {
    try {
      return await retrying(() => this.once(action, input, signal), signal);
    } catch (error) {
      if (codeOf(error) === "cloud-not-found") return null;
      throw error;
    }
  }

  /** With no filters, every Elastic IP of the region. */
  async addresses(Filters: Filter[] | undefined, signal: AbortSignal): Promise<ElasticIp[]> {
    return (await this.retried("DescribeAddresses", { Filters }, signal))?.Addresses ?? [];
  }

  /** Reads every page: one may be short, or even empty, without being the last. */
  async instances(Filters: Filter[], signal: AbortSignal): Promise<Instance[]> {
    const instances: Instance[] = [];
    let NextToken: string | undefined;
    do {
      const page = await this.retried("DescribeInstances", { Filters, NextToken, MaxResults: 1000 }, signal);
      instances.push(...(page?.Reservations ?? []).flatMap((reservation) => reservation.Instances ?? []));
      NextToken = page?.NextToken;
    } while (NextToken);
    return instances;
  }

  private connect({ EC2Client }: typeof Sdk): EC2Client {
    // On Node 20 the SDK would print a notice about its own future into every command's output.
    process.env.AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED ??= "true";
    const { region, profile } = this.account;
    const ec2 = new EC2Client({ region, profile, credentials: credentialsFor(this.account), maxAttempts: 1 });
    ec2.middlewareStack.add(screenReplies(isFromEc2), BEFORE_PARSING);
    return ec2;
  }
}
