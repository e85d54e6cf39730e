// The two Pulumi programs: a Deployment for each release, and one Service whose selector is the address.
import * as k8s from "@pulumi/kubernetes";
import type { CustomAddress, CustomAddressContext, CustomMachine, CustomReleaseContext } from "cutover";
import { addressName, LABELS, NAMESPACE } from "./labels.js";

const CONTAINER_PORT = 8080;
const ports = [{ port: 80, targetPort: CONTAINER_PORT }];

export function release(context: CustomReleaseContext<{ image: string; replicas: number }>): CustomMachine {
  const { app, environment, environmentId, inputs } = context;
  const name = `${addressName(context)}-${context.release}`;
  const selector = { [LABELS.machine]: name };
  const labels = {
    ...selector,
    [LABELS.app]: app,
    [LABELS.environment]: environment,
    [LABELS.environmentId]: environmentId,
    [LABELS.release]: context.release,
  };
  const metadata = { name, namespace: NAMESPACE, labels };
  const readinessProbe = { httpGet: { path: "/healthz", port: CONTAINER_PORT } };

  const deployment = new k8s.apps.v1.Deployment("pods", {
    metadata: { ...metadata, annotations: { "pulumi.com/timeoutSeconds": "300" } },
    spec: {
      replicas: inputs.replicas,
      selector: { matchLabels: selector },
      template: { metadata: { labels }, spec: { containers: [{ name: "app", image: inputs.image, readinessProbe }] } },
    },
  });
  // The release's own address, at which it is checked before it gets any traffic.
  const own = new k8s.core.v1.Service("own", { metadata, spec: { selector, ports } }, { dependsOn: deployment });
  return { id: name, host: own.spec.clusterIP, port: own.spec.ports[0].port };
}

export function address(context: CustomAddressContext): CustomAddress {
  const service = new k8s.core.v1.Service(
    "address",
    {
      metadata: {
        name: addressName(context),
        namespace: NAMESPACE,
        // By default Pulumi also waits for pods, and at first there are none.
        annotations: { "pulumi.com/waitFor": "jsonpath={.status.loadBalancer.ingress[0]}" },
      },
      spec: { type: "LoadBalancer", selector: { [LABELS.machine]: context.target?.id ?? "none" }, ports },
    },
    { protect: true },
  );
  const host = service.status.loadBalancer.ingress[0].apply(({ ip, hostname }) => ip || hostname);
  return { host, port: service.spec.ports[0].port };
}
