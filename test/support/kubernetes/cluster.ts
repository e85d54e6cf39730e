// A stand-in cluster. Each Service is a server on loopback, which answers as the Deployment that it selects.
// Words in an image's tag make faults: "missing" cannot be pulled, "unhealthy" answers 500.
import { once } from "node:events";
import { createServer, type Server } from "node:http";
import type { AddressInfo } from "node:net";

const HOST = "127.0.0.1";

const matches = (labels, wanted) => Object.entries(wanted).every(([key, value]) => labels?.[key] === value);
const tagOf = (deployment): string => deployment.spec.template.spec.containers[0].image.split(":").at(-1);

async function listen(server: Server): Promise<number> {
  await once(server.listen(0, HOST), "listening");
  return (server.address() as AddressInfo).port;
}

function stop(server: Server) {
  server.close();
  server.closeAllConnections();
}

export class Cluster {
  url = "";
  /** While set, new Deployments are created but never become ready. */
  isFull = false;
  /** While set, a Service takes a new selector but goes on routing by the one that it had. */
  isProxyStuck = false;
  /** Called before each request to the API. It may wait, or throw to fail the request. */
  intercept?: (method: string, parameters) => unknown;
  private readonly objects = new Map();
  private readonly proxies = new Map<string, { server: Server; port: number; selector: object }>();
  private readonly api = createServer(async (request, response) => {
    try {
      const method = request.url!.slice(1);
      const parameters = JSON.parse(Buffer.concat(await request.toArray()).toString());
      await this.intercept?.(method, parameters);
      response.end(JSON.stringify((await this[method](parameters)) ?? null));
    } catch (error) {
      response.writeHead(500).end(error.message);
    }
  });

  async start() {
    this.url = `http://${HOST}:${await listen(this.api)}`;
    return this;
  }

  stop() {
    [this.api, ...[...this.proxies.values()].map(({ server }) => server)].forEach(stop);
  }

  /** The image tags of the Deployments that exist, sorted. */
  versions(): string[] {
    return this.list({ kinds: ["deployment"] })
      .map(tagOf)
      .sort();
  }

  get({ kind, name }) {
    return this.objects.get(`${kind}/${name}`);
  }

  list({ kinds = ["deployment", "service"], labels = {} } = {}) {
    const ofKind = [...this.objects].filter(([key]) => kinds.includes(key.split("/")[0]));
    return ofKind.map(([, object]) => object).filter((object) => matches(object.metadata.labels, labels));
  }

  remove({ kind, name }) {
    const proxy = kind === "service" && this.proxies.get(name);
    if (proxy) {
      stop(proxy.server);
      this.proxies.delete(name);
    }
    this.objects.delete(`${kind}/${name}`);
  }

  async apply({ kind, object: given }) {
    const object = kind === "service" ? await this.expose(given) : given;
    this.objects.set(`${kind}/${object.metadata.name}`, object);
    return { object, unready: kind === "deployment" ? this.whyUnready(object) : null };
  }

  private whyUnready(deployment): string | null {
    const tag = tagOf(deployment);
    if (tag.includes("missing")) return `[ErrImagePull] manifest for the tag ${tag} not found`;
    return this.isFull
      ? `'${deployment.metadata.name}' timed out waiting to be Ready: 1 of 2 replicas are available`
      : null;
  }

  /** The Service's port becomes one of the system's choosing. */
  private async expose({ spec, ...service }) {
    const { name } = service.metadata;
    if (!this.proxies.has(name)) {
      const server = createServer((request, response) => this.answer(name, request, response));
      this.proxies.set(name, { server, port: await listen(server), selector: spec.selector });
    }
    const proxy = this.proxies.get(name)!;
    if (!this.isProxyStuck) proxy.selector = spec.selector;
    const status = { loadBalancer: spec.type === "LoadBalancer" ? { ingress: [{ ip: HOST }] } : {} };
    return { ...service, status, spec: { ...spec, clusterIP: HOST, ports: [{ ...spec.ports[0], port: proxy.port }] } };
  }

  private answer(service: string, request, response) {
    const [deployment] = this.list({ kinds: ["deployment"], labels: this.proxies.get(service)?.selector });
    if (!deployment) return request.socket.destroy();
    const version = tagOf(deployment);
    response.writeHead(version.includes("unhealthy") ? 500 : 200, { "x-version": version });
    response.end(request.url === "/version" ? JSON.stringify({ version }) : version);
  }
}
