// Calls to EC2 through the AWS SDK, whose own retries are off: it would repeat a move whose reply was lost.
import type { EC2 } from "@aws-sdk/client-ec2";
import * as z from "zod";
import { codeOf } from "../../contracts/errors.js";
import { BEFORE_PARSING, ForeignReply, screenReplies, type AwsReply } from "../../system/aws-faults.js";
import { CloudFault, foreignReply, noReply, retrying, withinTimeLimit } from "../cloud/calls.js";
import { credentialsFor } from "./credentials.js";
import type { Account } from "./options.js";

const DENIED =
  /^(UnauthorizedOperation|AuthFailure|AccessDenied|InvalidClientTokenId|ExpiredToken|RequestExpired|SignatureDoesNotMatch|OptInRequired|Blocked)/;
const THROTTLED = /^(RequestLimitExceeded|Throttling)/;
/** A pending instance gives the first two, and a group whose instance is still going the last. */
const NOT_YET = ["InvalidInstanceID", "IncorrectInstanceState", "IncorrectState", "DependencyViolation"];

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

export class Ec2Client {
  private sdk: Promise<EC2> | undefined;

  constructor(private readonly account: Account) {}

  /** Sends exactly one request. `action` is its name in IAM. */
  async once<T>(action: string, call: Call<T>, signal: AbortSignal, limitMs?: number): Promise<T> {
    const ec2 = await (this.sdk ??= this.load());
    try {
      return await withinTimeLimit((abortSignal) => call(ec2, { abortSignal }), signal, limitMs);
    } catch (error) {
      signal.throwIfAborted();
      throw faultOf(error, action);
    }
  }

  /** For calls that are safe to repeat. Null stands for "not found". */
  async persistently<T>(action: string, call: Call<T>, signal: AbortSignal): Promise<T | null> {
    try {
      return await retrying(() => this.once(action, call, signal), signal);
    } catch (error) {
      if (codeOf(error) === "cloud-not-found") return null;
      throw error;
    }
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
