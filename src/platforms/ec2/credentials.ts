// AWS credentials, found as Pulumi's provider finds them.
import type { EC2ClientConfig } from "@aws-sdk/client-ec2";
import type { Account } from "../../config/platforms/ec2.js";
import { messageOf } from "../../contracts/errors.js";
import { isPassingCredentialFault } from "../../system/aws-faults.js";
import { proxyHandler } from "../../system/aws-proxy.js";
import { registerSecret } from "../../system/secrets.js";
import { CloudFault } from "../cloud.js";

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
  const clientConfig = { region, requestHandler: await proxyHandler() };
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
    clientConfig: { region: account.region, requestHandler: await proxyHandler() },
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
