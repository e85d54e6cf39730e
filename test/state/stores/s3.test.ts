// What MinIO cannot be made to do: a scripted bucket misbehaves as other services are known to.
import { execFile } from "node:child_process";
import { createHash } from "node:crypto";
import { writeFileSync } from "node:fs";
import type { ServerResponse } from "node:http";
import { join } from "node:path";
import { promisify } from "node:util";
import { freePort, serve, type Received } from "../../support/loopback.js";
import { PAGES } from "../../support/pages.js";
import { buildScript, scratchFolder } from "../../support/scratch.js";
import { open } from "./open.js";

beforeEach(() => void Object.assign(process.env, { AWS_ACCESS_KEY_ID: "key", AWS_SECRET_ACCESS_KEY: "secret" }));

const stateAt = (endpoint?: string) => ({ kind: "s3", bucket: "state", prefix: "apps", endpoint }) as const;

function refuse(response: ServerResponse, status: number, code: string, headers = {}) {
  return response.writeHead(status, headers).end(`<Error><Code>${code}</Code><Message>No.</Message></Error>`);
}

/** `interfere` sees each request first. It may change it, or answer in the bucket's place by returning something. */
async function bucket(interfere: (request: Received, response: ServerResponse, count: number) => unknown = () => {}) {
  const objects = new Map<string, string>();
  const etagOf = (body: string) => `"${createHash("md5").update(body).digest("hex")}"`;
  const server = await serve((request, response) => {
    if (interfere(request, response, server.requests.length)) return;
    const { method, url, headers, body } = request;
    const key = url.replace(/\?.*/, "");
    const old = objects.get(key);
    if (method === "DELETE") return (objects.delete(key), response.writeHead(204).end());
    if (old === undefined && (method === "GET" || headers["if-match"])) return refuse(response, 404, "NoSuchKey");
    if (method === "GET") return response.writeHead(200, { etag: etagOf(old) }).end(old);
    const isTaken = headers["if-none-match"] && old !== undefined;
    const isStale = headers["if-match"] && headers["if-match"] !== etagOf(old);
    if (isTaken || isStale) return refuse(response, 412, "PreconditionFailed");
    objects.set(key, body);
    response.writeHead(200, { etag: etagOf(body) }).end();
  });
  return { ...server, ...(await open(stateAt(server.url))), objects };
}

describe("verifying a bucket", () => {
  test.each([
    ["ignores If-None-Match", ({ headers }) => void delete headers["if-none-match"]],
    ["ignores If-Match", ({ headers }) => void delete headers["if-match"]],
    ["refuses every If-Match", ({ headers }, response) => headers["if-match"] && refuse(response, 412, "Failed")],
    [
      "refuses a quoted If-Match and ignores an unquoted one",
      ({ headers }, response) =>
        headers["if-match"]?.includes('"') ? refuse(response, 412, "Failed") : void delete headers["if-match"],
    ],
    [
      "does not implement conditions",
      ({ method }, response) => method === "PUT" && refuse(response, 501, "NotImplemented"),
    ],
  ])("refuses one that %s, and leaves nothing in it", async (_quirk, interfere) => {
    const { verify, objects } = await bucket(interfere);
    await expect(verify()).rejects.toMatchObject({
      code: "store-unsafe",
      message: expect.stringMatching(/conditional/),
    });
    expect([...objects.keys()]).toEqual([]);
  });

  test("uses unquoted ETags where a quoted If-Match is ignored, and notices when those are ignored too", async () => {
    let ignores = false;
    const { verify, store } = await bucket(({ headers }) => {
      if (ignores || headers["if-match"]?.includes('"')) delete headers["if-match"];
      else if (headers["if-match"]) headers["if-match"] = `"${headers["if-match"]}"`;
    });
    await verify();
    expect(await store.read("conditional-writes.unquoted")).not.toBeNull();
    ignores = true;
    await expect(verify()).rejects.toMatchObject({ code: "store-unsafe" });
  });

  test("takes three requests once it has passed, and still notices when it stops honouring conditions", async () => {
    let ignores = false;
    const { verify, requests } = await bucket(({ headers }) => void (ignores && delete headers["if-match"]));
    await verify();
    const before = requests.length;
    await verify();
    expect(requests.length - before).toBe(3);
    ignores = true;
    await expect(verify()).rejects.toMatchObject({ code: "store-unsafe" });
  });
});

test("a conflict, a request to slow down and a dropped connection are tried again", async () => {
  const faults = [
    (response) => refuse(response, 409, "ConditionalRequestConflict"),
    (response) => refuse(response, 503, "SlowDown"),
    (response) => response.destroy(),
    (response) => response.writeHead(502).end("<html>Bad Gateway"),
  ];
  const { store } = await bucket((_request, response) => faults.shift()?.(response));
  const version = await store.create("a", "1");
  expect(await store.read("a")).toEqual({ body: "1", version });
});

test("a reply that stops half-way is given up on, and tried again", async () => {
  const { store } = await bucket((_request, response, count) => {
    if (count === 2) response.writeHead(200, { etag: '"1"', "content-length": 100 }).write("half");
    return count === 2;
  });
  const version = await store.create("a", "whole");
  expect(await store.read("a")).toEqual({ body: "whole", version });
});

test("a bucket that keeps failing is given up on", async () => {
  const { store, requests } = await bucket((_request, response) => refuse(response, 500, "InternalError"));
  await expect(store.read("a")).rejects.toMatchObject({ code: "store-failed", transient: true });
  expect(requests.length).toBeLessThanOrEqual(6);
});

test("a store that cannot be reached says so", async () => {
  const { store } = await open(stateAt(`http://127.0.0.1:${await freePort()}`));
  await expect(store.read("a")).rejects.toMatchObject({
    code: "store-unreachable",
    message: expect.stringMatching(/s3:\/\/state\/apps\/shop\/prod cannot be reached.*ECONNREFUSED/),
    transient: true,
  });
});

test.each([
  [403, "AccessDenied", "store-denied", /s3:ListBucket.*s3:GetObject, s3:PutObject and s3:DeleteObject/],
  [400, "ExpiredToken", "store-credentials", /renew/],
  [507, "XMinioStorageFull", "store-full", /Free some space/],
])("%i %s fails at once, with the way out", async (status, name, code, hint) => {
  const { store, requests } = await bucket((_request, response) => refuse(response, status, name));
  await expect(store.create("a", "1")).rejects.toMatchObject({ code, hint: expect.stringMatching(hint) });
  expect(requests).toHaveLength(1);
});

test("a reply that is not the service's own is never a missing key, a lost write, a denial or a success", async () => {
  const expectations = Object.values(PAGES).map(async ({ status, headers, body }) => {
    const { store, verify } = await bucket((_request, response) => response.writeHead(status, headers).end(body));
    const uses = [
      store.read("a"),
      store.list(""),
      store.create("a", "1"),
      store.swap("a", '"1"', "2"),
      store.remove("a"),
    ];
    const message = expect.stringMatching(new RegExp(`status ${status} .*did not come from the service`));
    const reason = { code: "store-failed", transient: true, message };
    expect(await Promise.allSettled([...uses, verify()])).toMatchObject(Array(6).fill({ reason }));
  });
  await Promise.all(expectations);
});

test("a bucket that gives no ETags is refused", async () => {
  const { store } = await bucket((_request, response) => response.writeHead(200, { "x-amz-request-id": "1" }).end());
  await expect(store.read("a")).rejects.toMatchObject({ code: "store-unsafe" });
});

test("credentials that could not be fetched are worth another try", async () => {
  const token = join(scratchFolder(), "token");
  writeFileSync(token, "a-web-identity");
  const sts = await serve((_request, response) => response.writeHead(403).end(PAGES.forbidden.body));
  const variables = {
    AWS_WEB_IDENTITY_TOKEN_FILE: token,
    AWS_ROLE_ARN: "arn:aws:iam::123456789012:role/deploy",
    AWS_ENDPOINT_URL_STS: sts.url,
  };
  delete process.env.AWS_ACCESS_KEY_ID;
  Object.assign(process.env, variables);
  try {
    await expect((await bucket()).store.read("a")).rejects.toMatchObject({
      code: "store-unreachable",
      transient: true,
    });
    expect(sts.requests).not.toEqual([]);
  } finally {
    for (const name of Object.keys(variables)) delete process.env[name];
  }
});

test("with no credentials, it says how to give some", async () => {
  delete process.env.AWS_ACCESS_KEY_ID;
  await expect((await bucket()).store.read("a")).rejects.toMatchObject({ code: "store-credentials" });
});

test.each([301, 400])("a bucket in another region (%i) is followed there, by Pulumi too", async (status) => {
  const { store, backend, requests } = await bucket(
    ({ headers }, response) =>
      !headers.authorization.includes("/eu-west-3/") &&
      refuse(response, status, "PermanentRedirect", { "x-amz-bucket-region": "eu-west-3" }),
  );
  expect(await Promise.all([store.read("a"), store.read("b")])).toEqual([null, null]);
  await store.read("c");
  expect(requests).toHaveLength(5);
  expect(backend.url("3.125.0")).toContain("region=eu-west-3");
});

test("a listing follows every page", async () => {
  const page = (key: string, more = "") =>
    `<ListBucketResult><Contents><Key>apps/shop/prod/${key}</Key></Contents>${more}</ListBucketResult>`;
  const more = "<IsTruncated>true</IsTruncated><NextContinuationToken>next</NextContinuationToken>";
  const { store } = await bucket(({ url }, response) =>
    response.end(url.includes("continuation-token=next") ? page("b") : page("a", more)),
  );
  expect(await store.list("")).toEqual(["a", "b"]);
});

describe("Pulumi's backend", () => {
  const queryOf = (url: string) => Object.fromEntries(new URL(url).searchParams);

  test("gets the endpoint, region and profile in its URL, in the words of that CLI version", async () => {
    const { backend } = await open({ ...stateAt("http://127.0.0.1:9/"), region: "fra1", profile: "spaces" });
    const common = { endpoint: "http://127.0.0.1:9", region: "fra1", profile: "spaces" };
    expect(backend.url("3.244.1")).toMatch(/^s3:\/\/state\/apps\/shop\/prod\/pulumi\?/);
    expect(queryOf(backend.url("3.244.1"))).toEqual({ ...common, s3ForcePathStyle: "true" });
    expect(queryOf(backend.url("v3.245.0"))).toEqual({ ...common, use_path_style: "true" });
  });

  test("gets the endpoint and region that our client took from the environment", async () => {
    Object.assign(process.env, { AWS_ENDPOINT_URL_S3: "http://127.0.0.1:7", AWS_REGION: "eu-north-1" });
    const { backend } = await open(stateAt());
    for (const name of ["AWS_ENDPOINT_URL_S3", "AWS_REGION"]) delete process.env[name];
    expect(queryOf(backend.url("3.125.0"))).toMatchObject({ endpoint: "http://127.0.0.1:7", region: "eu-north-1" });
  });
});

test("the SDK prints no warnings, and keys outrank AWS_PROFILE as they do for Pulumi", async () => {
  const { url, requests } = await bucket();
  const command = [buildScript("test/state/stores/writer.script.ts"), JSON.stringify(stateAt(url)), "a", "0"];
  const env = { ...process.env, AWS_PROFILE: "other", AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED: undefined };
  expect((await promisify(execFile)(process.execPath, command, { env })).stderr).toBe("");
  expect(requests.map(({ headers }) => headers.authorization)).toEqual([expect.stringContaining("Credential=key/")]);
});
