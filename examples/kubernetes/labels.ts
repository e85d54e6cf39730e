export const NAMESPACE = "default";

export const LABELS = {
  app: "app.kubernetes.io/name",
  environment: "cutover/environment",
  environmentId: "cutover/environment-id",
  release: "cutover/release",
  /** The name of a release's Deployment, which is the machine's id. Services select pods by it. */
  machine: "cutover/machine",
};

export function addressName({ app, environment }: { app: string; environment: string }): string {
  return `${app}-${environment}`;
}
