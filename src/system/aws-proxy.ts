// Makes the AWS SDK use HTTPS_PROXY. By itself it reads no proxy variable, although Pulumi's provider and S3 backend
// do.
import type { UndiciHttpHandler } from "@smithy/undici-http-handler";
import { proxyUrl } from "./proxy-url.js";

/**
 * Returns a client's `requestHandler`, which tunnels HTTPS requests through the proxy and sends plain HTTP directly. If
 * no proxy is set, it returns undefined and the SDK keeps its own handler.
 */
export async function proxyHandler(): Promise<UndiciHttpHandler | undefined> {
  const httpsProxy = proxyUrl("https");
  if (!httpsProxy) return undefined;
  const [{ EnvHttpProxyAgent }, { UndiciHttpHandler }] = await Promise.all([
    import("./undici.js"),
    import("@smithy/undici-http-handler"),
  ]);
  return new UndiciHttpHandler({ dispatcher: new EnvHttpProxyAgent({ httpProxy: "", httpsProxy }) });
}
