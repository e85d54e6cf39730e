// The AWS SDK reads no proxy variable, while Pulumi's provider and its S3 backend do.
import type { UndiciHttpHandler } from "@smithy/undici-http-handler";
import { proxyUrl } from "./proxy-url.js";

/** For a client's `requestHandler`. Only HTTPS goes through a proxy, in a tunnel. With none set, the SDK keeps its own handler. */
export async function proxyHandler(): Promise<UndiciHttpHandler | undefined> {
  const httpsProxy = proxyUrl("https");
  if (!httpsProxy) return undefined;
  const [{ EnvHttpProxyAgent }, { UndiciHttpHandler }] = await Promise.all([
    import("./undici.js"),
    import("@smithy/undici-http-handler"),
  ]);
  return new UndiciHttpHandler({ dispatcher: new EnvHttpProxyAgent({ httpProxy: "", httpsProxy }) });
}
