// A login for Amazon's registry, from this runner's credentials. It lasts 12 hours, and the machine needs no role for it.
import type { Account } from "../../config/platforms/ec2.js";
import { CutoverError, messageOf } from "../../contracts/errors.js";
import { proxyHandler } from "../../system/aws-proxy.js";
import { withinTimeLimit } from "../../system/deadline.js";
import { registerSecret } from "../../system/secrets.js";
import { CALL_TIMEOUT_MS } from "../cloud.js";
import { credentialsFor } from "./credentials.js";

const REGISTRY = /^\d{12}\.dkr[.-]ecr(?:-fips)?\.([a-z\d-]+)\.(?:amazonaws\.com(?:\.cn)?|on\.aws)$/;

function hintFor(cause: unknown): string | undefined {
  if (cause instanceof CutoverError) return cause.hint ?? undefined;
  return cause instanceof Error && /denied|unauthorized|unrecognized|signature|expired/i.test(cause.name)
    ? "Use credentials that allow ecr:GetAuthorizationToken, ecr:BatchGetImage and ecr:GetDownloadUrlForLayer."
    : "Check this machine's network and any proxy, and run the command again.";
}

/** Null for a registry that is not ECR. */
export async function ecrLogin(
  registry: string,
  account: Omit<Account, "region">,
  signal: AbortSignal,
): Promise<{ username: string; password: string } | null> {
  const region = REGISTRY.exec(registry)?.[1];
  if (region === undefined) return null;
  process.env.AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED ??= "true";
  const { ECR } = await import("@aws-sdk/client-ecr");
  const ecr = new ECR({
    region,
    credentials: credentialsFor({ ...account, region }),
    requestHandler: await proxyHandler(),
  });
  try {
    const { authorizationData = [] } = await withinTimeLimit(CALL_TIMEOUT_MS, signal, (abortSignal) =>
      ecr.getAuthorizationToken({}, { abortSignal }),
    );
    const token = Buffer.from(authorizationData[0]?.authorizationToken ?? "", "base64").toString();
    if (!token.includes(":")) throw new Error("the reply holds no token.");
    const password = token.slice(token.indexOf(":") + 1);
    registerSecret(password);
    return { username: token.slice(0, token.indexOf(":")), password };
  } catch (cause) {
    signal.throwIfAborted();
    const hint = hintFor(cause);
    throw new CutoverError("login-refused", `ECR gave no login for ${registry}: ${messageOf(cause)}`, { hint, cause });
  } finally {
    ecr.destroy();
  }
}
