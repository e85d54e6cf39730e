// What cutover makes of the JSON that Docker and Caddy send back from a machine.
import { APP_PORT } from "../../src/config/service.js";
import { lastErrorsIn } from "../../src/remote/certificates.js";
import { countClosed } from "../../src/remote/hold.js";
import { imageCalls } from "../../src/remote/images.js";
import { diagnosticsOf, Runner } from "../../src/remote/runner.js";
import { sha256 } from "../../src/system/sha256.js";

describe("a pull", () => {
  const IMAGE = "registry.example.com/shop:1.401.0";
  const DIGEST = `sha256:${"a".repeat(64)}`;
  const [app, proxy] = [IMAGE, "caddy:2"].map((name) => sha256(`r1 ${name}`));
  const ENGINE = 'engine {"Components":[{"Name":"Engine","Details":{"Arch":"amd64"}}],"Os":"linux","Arch":"amd64"}';

  function install(stdout: string, stderr = "") {
    const reply = { code: 0, stdout: `${ENGINE}\npulled ${proxy} ${DIGEST} amd64\n${stdout}\n`, stderr };
    const order = { spec: { image: IMAGE, proxyImage: "caddy:2" }, images: {}, login: null, onProgress() {} };
    const calls = imageCalls(new Runner({ run: async () => reply }), async () => null);
    return calls.install({ release: "r1" }, order, new AbortController().signal);
  }

  test("it gives each image's digest, also where an earlier cutover pulled the image and noted no architecture", async () => {
    for (const architecture of [" amd64", ""])
      expect(await install(`pulled ${app} ${DIGEST}${architecture}`)).toEqual({ [IMAGE]: DIGEST, "caddy:2": DIGEST });
  });

  test("an image for another processor is refused", async () => {
    await expect(install(`pulled ${app} ${DIGEST} arm64`)).rejects.toMatchObject({
      code: "wrong-architecture",
      message: `${IMAGE} is built for arm64, and the machine is amd64`,
    });
  });

  test.each([
    ["pull", `manifest for ${IMAGE} not found: manifest unknown`, "image-not-found", "does not exist"],
    ["pull", "no matching manifest for linux/amd64 in the manifest list", "wrong-architecture", "another architecture"],
    ["pull", "toomanyrequests: You have reached your pull rate limit", "pull-failed", "limit on pulls"],
    ["pull", `pull access denied for ${IMAGE}`, "login-refused", "is private or does not exist"],
    ["login", "failed with status: 401 Unauthorized", "login-refused", "registry.example.com refused the login"],
    ["pull", "failed to register layer: no space left on device", "disk-full", "disk is full"],
    ["pull", `${IMAGE}: connection refused`, "pull-failed", "could not be pulled"],
  ])("a %s that says %j is named", async (stage, stderr, code, words) => {
    await expect(install(`failed ${app} ${stage}`, stderr)).rejects.toMatchObject({
      code,
      message: expect.stringContaining(words),
      outcome: "rejected",
    });
  });
});

test("Docker's refusal is shown as its message, and other lines as they are", () => {
  const stderr = String.raw`worker-mail: {"message":"exec: \"/no/such\": \u003cnil\u003e"}` + "\n{not JSON}\n";

  expect(diagnosticsOf(stderr)).toBe('worker-mail: exec: "/no/such": <nil>\n{not JSON}');
});

test("a hold has closed the WebSockets that were open at the reload, and the requests that still ran at the end", () => {
  const upstreams = (requests: number, sockets: number) =>
    `[{"address":"[::ffff:127.0.0.1]:${APP_PORT}","num_requests":${sockets},"fails":0},{"address":"127.0.0.1:${APP_PORT}","num_requests":${requests},"fails":0}]`;

  expect(countClosed(`held\nbefore-reload ${upstreams(40, 3)}\nbefore-cut ${upstreams(2, 50)}\nclosed 0\n`)).toBe(5);
  expect(countClosed("held\nbefore-reload \nclosed 0\n")).toBe(0);
  expect(countClosed("held\nopen 4\nclosed 4\n")).toBe(4);
  expect(countClosed("")).toBeNull();
});

test("the proxy's complaints are its last three errors, without any that quotes a visitor's request", () => {
  const error = (msg: string, more = {}) => JSON.stringify({ level: "error", msg, ...more });
  const visitors = error("dial tcp", { request: { uri: "/?token=t0ken" } });
  const log = [error("1"), error("2"), '{"level":"info"}', error("3"), error("4"), visitors, visitors.slice(0, -2), ""];

  expect(lastErrorsIn(log.join("\n"))).toBe([error("2"), error("3"), error("4")].join("\n"));
});
