// One environment on each platform, with a view of what really exists there.
import type { StandInCloud } from "../support/clouds/cloud.js";
import type { ConfigParts } from "../support/config-text.js";
import { createCustomProject } from "../support/kubernetes/project.js";
import { CHECKS, code, createProject, type Project } from "../support/project.js";

export interface Site {
  platform: string;
  project: Project;
  /** A version that ends in this answers 500, which rejects it at once. */
  sick: string;
  configure(environment: ConfigParts["environment"]): void;
  machines(): string[];
  addresses(): string[];
  /** What a release owns besides its machine. There is at most one for each release. */
  attachments(): Promise<string[]>;
  /** Calls back whenever a move cuts the open connections, as it does on a cloud. */
  onCut?(listener: () => void): void;
  /** Only where an address cannot be tagged, so that cutover has to leave one whose allocation was cut off. */
  releaseByHand?(host: string): Promise<void>;
}

/** A version that ends in this serves every request, but fails a check once it has the address. */
export const REGRESSES = "-regresses";

const ENVIRONMENT = {
  checks: [
    ...CHECKS.map((check) => ({ ...check, fatalStatus: 500 })),
    code(`async ({ version, via }) => {
      if (via === "address" && version.endsWith("${REGRESSES}")) throw new Error("orders are being lost");
    }`),
  ],
  maxOutage: "2s",
  switchDeadline: "10s",
};

export async function localSite(changes = {}, local = {}): Promise<Site> {
  const project = await createProject({ local, environment: { ...ENVIRONMENT, ...changes } });
  return {
    platform: "balancer" in local ? "HAProxy" : "local",
    project,
    sick: "-unhealthy",
    configure: (environment) => project.configure({ environment }),
    machines: () => project.machines().map(({ id }) => id),
    addresses: () => (project.forwarder() ? [project.url] : []),
    attachments: async () => [],
  };
}

export async function cloudSite(cloud: StandInCloud): Promise<Site> {
  const config = (changes = {}) => cloud.config({ environment: { ...ENVIRONMENT, ...changes } });
  const project = await createProject({ config: config(), env: cloud.env });
  return {
    platform: cloud.kind,
    project,
    sick: "-sick",
    configure: (environment) => project.configure({ config: config(environment) }),
    machines: () => cloud.machines().map(({ id }) => id),
    addresses: () => cloud.addresses().map(({ host }) => host),
    attachments: cloud.otherResources,
    onCut: (listener) => cloud.addresses().forEach((address) => (address.onCut = listener)),
    releaseByHand: cloud.kind === "digitalocean" ? cloud.byHand.release : undefined,
  };
}

export async function customSite(): Promise<Site> {
  // Here a move is a whole `up`, which must fit in the deadline.
  const { project, cluster } = await createCustomProject({ environment: { ...ENVIRONMENT, switchDeadline: "60s" } });
  const names = (kind: string, type?: string) =>
    cluster
      .list({ kinds: [kind] })
      .filter(({ spec }) => spec.type === type)
      .map(({ metadata }) => metadata.name);
  return {
    platform: "custom",
    project,
    sick: "-unhealthy",
    configure: (environment) => project.configure({ environment }),
    machines: () => names("deployment"),
    addresses: () => names("service", "LoadBalancer"),
    attachments: async () => names("service"),
  };
}
