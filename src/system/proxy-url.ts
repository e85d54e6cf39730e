// Reads the proxy's URL from HTTP_PROXY or HTTPS_PROXY. Pulumi and curl accept a bare host:port and undici does not, so
// "http://" is added to one.

/** Returns an empty string if no proxy is set, which undici takes to mean no proxy. */
export function proxyUrl(scheme: "http" | "https", env: NodeJS.ProcessEnv = process.env): string {
  const name = `${scheme}_proxy`;
  const value = env[name]?.trim() || env[name.toUpperCase()]?.trim();
  if (!value) return "";
  const url = value.includes("://") ? value : `http://${value}`;
  // The value may contain a password, so the error does not show it.
  if (!URL.canParse(url)) throw new Error(`${name.toUpperCase()} is not a URL`);
  return url;
}
