// The proxy that the environment names. Pulumi and curl take a bare host:port for HTTP, and undici does not.

/** Empty where none is set, which is how undici is told of none. */
export function proxyUrl(scheme: "http" | "https", env: NodeJS.ProcessEnv = process.env): string {
  const name = `${scheme}_proxy`;
  const value = env[name]?.trim() || env[name.toUpperCase()]?.trim();
  if (!value) return "";
  const url = value.includes("://") ? value : `http://${value}`;
  // The value may hold a password, so it is not quoted.
  if (!URL.canParse(url)) throw new Error(`${name.toUpperCase()} is not a URL`);
  return url;
}
