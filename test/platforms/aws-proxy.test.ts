// A runner whose only way to AWS and to its bucket is a company's proxy.
import { createServer } from "node:http";
import { connect } from "node:net";
import { createServer as createTlsServer } from "node:tls";
import { createAuthority } from "../support/certificates.js";
import { describeEc2, useCloud } from "../support/clouds/each-cloud.js";
import { startEc2 } from "../support/ec2/start.js";
import { freePort, listen } from "../support/loopback.js";
import { useMinio } from "../support/minio.js";
import { createProject } from "../support/project.js";
import { describeWith } from "../support/tools.js";

const authority = createAuthority();
const ASSUMES_A_ROLE = { assumeRole: { roleArn: "arn:aws:iam::123456789012:role/deploy" } };

function joinTo(port: number, socket) {
  const other = connect(port, "127.0.0.1").on("error", () => socket.destroy());
  socket.on("error", () => {}).on("close", () => other.destroy());
  socket.pipe(other).pipe(socket);
}

/** Puts a service behind HTTPS, at a URL where nothing listens and which only the proxy can reach. */
async function behindProxy(service: string) {
  const tls = await listen(
    createTlsServer(authority.issue("127.0.0.1"), (socket) => joinTo(+new URL(service).port, socket)),
  );
  const proxy = await listen(
    createServer().on("connect", (_, socket) => {
      socket.write("HTTP/1.1 200 OK\r\n\r\n");
      joinTo(tls.port, socket);
    }),
  );
  const url = `https://127.0.0.1:${await freePort()}`;
  return { url, proxy, env: { https_proxy: proxy.url, no_proxy: "", NODE_EXTRA_CA_CERTS: "ca.pem" } };
}

describeWith("minio", "a bucket", () => {
  const minio = useMinio();

  test("is written and read through the proxy, unless NO_PROXY names it", async () => {
    const { url, proxy, env } = await behindProxy(minio.endpoint);
    const top = { state: { url: `s3://${minio.bucket}/proxied`, endpoint: url } };
    const project = await createProject({ top, env, files: { "ca.pem": authority.ca } });

    await project.expectOutcome("ok", ["lock", "acquire", "--message", "Sale ☃"]);
    expect(JSON.stringify((await project.expectOutcome("ok", ["status"])).lock)).toContain("Sale ☃");

    const tunnels = proxy.connections.length;
    const { error } = await project.expectOutcome("error", ["status"], { env: { no_proxy: "127.0.0.1" } });
    expect([error.code, proxy.connections.length]).toEqual(["store-unreachable", tunnels]);
  });

  test("is reached through a proxy that is given as host:port, as Pulumi and curl take it", async () => {
    const { url, proxy, env } = await behindProxy(minio.endpoint);
    const top = { state: { url: `s3://${minio.bucket}/bare`, endpoint: url } };
    const project = await createProject({
      top,
      env: { ...env, https_proxy: `127.0.0.1:${proxy.port}` },
      files: { "ca.pem": authority.ca },
    });

    await project.expectOutcome("ok", ["lock", "acquire", "--message", "Sale"]);

    const { error } = await project.expectOutcome("error", ["status"], { env: { https_proxy: "me:hunter2@:port" } });
    expect(error.message).toMatch(/cannot be reached \(HTTPS_PROXY is not a URL\)\.$/);
  });
});

describeEc2("calls", () => {
  const cloud = useCloud(startEc2);

  test("go through the proxy, and so does the one that assumes a role", async () => {
    const address = await cloud.byHand.allocate();
    await cloud.byHand.move(address, await cloud.byHand.build("v1"));
    const { url, env } = await behindProxy(cloud.env.AWS_ENDPOINT_URL);
    const project = await createProject({
      config: cloud.config({ options: { address, ...ASSUMES_A_ROLE } }),
      env: { ...cloud.env, ...env, AWS_ENDPOINT_URL: url },
      files: { "ca.pem": authority.ca },
    });

    const { live } = await project.expectOutcome("ok", ["adopt"]);

    expect(live.machines).toMatchObject([{ id: cloud.machines()[0].id }]);
  });
});
