// Tells from an image's name which registry holds it.

export function registryOf(image: string): { kind: "github" | "ecr" | "other"; host: string } {
  const host = /^([^/]*[.:][^/]*|localhost)\//.exec(image)?.[1] ?? "docker.io";
  return { kind: host === "ghcr.io" ? "github" : /^\d{12}\.dkr[.-]ecr/.test(host) ? "ecr" : "other", host };
}
