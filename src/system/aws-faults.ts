// Tells AWS's own replies from faults of the network, and from replies that a proxy gave in its place.
import { Readable } from "node:stream";
import { buffer } from "node:stream/consumers";
import * as z from "zod";
import { codeOf, messageOf } from "../contracts/errors.js";

const NETWORK_FAILURE =
  /\b(ECONN(REFUSED|RESET|ABORTED)|ETIMEDOUT|ENOTFOUND|EAI_AGAIN|E(HOST|NET)UNREACH|EPIPE|TimeoutError)\b|socket hang up|other side closed|HTTP Tunneling/;
/** The errors that the SDK gives for a reply that does not come from a credential service. */
const UNREADABLE_REPLY = /^(Unknown|NotFound): Unknown|Deserialization error|Invalid response from STS/;
const BUSY = /^(Throttling|TooManyRequests|IDPCommunicationError)/;
const XML_ROOT = /^\s*(?:<\?xml[^>]*>\s*)?<(\w+)/;

const withStatus = z.object({ $metadata: z.object({ httpStatusCode: z.number() }) });

export interface AwsReply {
  /** Such as "GetObject". */
  action: string;
  status: number;
  headers: Record<string, string | undefined>;
  text: string;
  /** The outermost element, where the body is XML or HTML. */
  root: string | undefined;
}

/** A reply that a proxy, a CDN or a wrong endpoint gave in the service's place. */
export class ForeignReply extends Error {
  constructor(readonly status: number) {
    super(`a reply with status ${status} that did not come from the service`);
  }
}

interface HttpResponse {
  statusCode: number;
  headers: AwsReply["headers"];
  body: Readable;
}

type Handler<Args, Result> = (args: Args) => Promise<Result>;

/** Where `screenReplies` goes in a client's middleware stack: between the network and the SDK's parser. */
export const BEFORE_PARSING = { step: "deserialize", priority: "low" } as const;

/**
 * Middleware that throws a ForeignReply unless `isOwn` vouches for the reply. Left to itself, the SDK takes any page with
 * status 200 for an empty list or a finished write, and names an error after its status alone.
 */
export function screenReplies(isOwn: (reply: AwsReply) => boolean) {
  return <Args, Result extends { response: unknown }>(
      next: Handler<Args, Result>,
      { commandName = "" }: { commandName?: string },
    ): Handler<Args, Result> =>
    async (args) => {
      const result = await next(args);
      const response = result.response as HttpResponse;
      const { statusCode: status, headers } = response;
      const bytes = await buffer(response.body);
      response.body = Readable.from([bytes], { objectMode: false });
      const [action, text] = [commandName.replace(/Command$/, ""), bytes.toString()];
      if (!isOwn({ action, status, headers, text, root: XML_ROOT.exec(text)?.[1] })) throw new ForeignReply(status);
      return result;
    };
}

/**
 * Whether fetching credentials failed on the way, and not because there are none or they were refused. The SDK's credential
 * providers wrap what they catch and often keep only its text, so that text is classified here and nowhere else.
 */
export function isPassingCredentialFault(error: unknown): boolean {
  const status = withStatus.safeParse(error).data?.$metadata.httpStatusCode ?? 0;
  const said = `${String(error)} ${codeOf(error) ?? ""}`;
  if (status >= 500 || [NETWORK_FAILURE, UNREADABLE_REPLY, BUSY].some((pattern) => pattern.test(said))) return true;
  // The default chain does not say why a container's credential service gave nothing.
  const { AWS_CONTAINER_CREDENTIALS_FULL_URI: full, AWS_CONTAINER_CREDENTIALS_RELATIVE_URI: relative } = process.env;
  return Boolean(full || relative) && messageOf(error).includes("from any providers");
}
