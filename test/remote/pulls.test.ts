// What cutover asks a machine to pull, and what it makes of Docker's words. test/real/pulls.ts has them from a real Docker.
import { imageCalls, proxyOnMachine } from "../../src/remote/images.js";
import { TESTED_PROXY } from "../../src/remote/proxy-image.js";
import { pullFailure } from "../../src/remote/pull-failures.js";
import { sha256 } from "../../src/system/sha256.js";

const IMAGE = "registry.example.com/shop:1.401.0";
const DIGEST = `sha256:${"a".repeat(64)}`;
const MIRROR = "public.ecr.aws/docker/library/caddy";
const ENGINE = 'engine {"Components":[{"Name":"Engine","Details":{"Arch":"amd64"}}],"Os":"linux","Arch":"amd64"}';
const keyOf = (name: string) => sha256(`r1 ${name}`);
const [app, proxy] = [IMAGE, `caddy@${TESTED_PROXY.digest}`].map(keyOf);
const PROXY_PULLED = `pulled ${proxy} ${TESTED_PROXY.digest}`;

/** The machine prints the next of `replies` at each try, and the last from then on. */
function install(
  replies: string[],
  { image = IMAGE, proxyImage = "caddy:2", images = {}, stderr = "", login = null } = {},
) {
  const scripts: string[] = [];
  async function attemptChange(_, text: string) {
    const reply = replies[scripts.push(text) - 1] ?? replies.at(-1);
    return { code: 0, stdout: `${ENGINE}\n${reply}\n`, stderr };
  }
  const order = { spec: { image, proxyImage }, images, login, onProgress() {} };
  const calls = imageCalls({ attemptChange }, async () => null);
  return { scripts, done: calls.install({ release: "r1" }, order, new AbortController().signal) };
}

test("a pull gives each image's digest, also where an earlier cutover pulled the image under another name", async () => {
  for (const description of ['{"Architecture":"amd64"}', ""]) {
    const { done } = install([`${PROXY_PULLED}\npulled ${app} ${DIGEST}\nimage ${app} ${description}`]);
    expect(await done).toEqual({ [IMAGE]: DIGEST, "caddy:2": TESTED_PROXY.digest });
  }
});

test.each(["", "\n", "\r\n"])("a password is sent without the line end %j, as `docker login` would", async (end) => {
  const login = { image: IMAGE, username: "_json_key", password: `{\n "key": "a\\nb" }${end}` };
  const { scripts, done } = install([`${PROXY_PULLED}\npulled ${app} ${DIGEST}`], { login });
  await done;
  expect(scripts[0]).toContain('\n_json_key\n{\\n "key": "a\\\\nb" }\n');
});

test("an image for another processor is refused", async () => {
  await expect(
    install([`${PROXY_PULLED}\npulled ${app} ${DIGEST}\nimage ${app} {"Architecture":"arm64"}`]).done,
  ).rejects.toMatchObject({
    code: "wrong-architecture",
    message: `${IMAGE} is built for arm64, and the machine is amd64`,
  });
});

test.each([
  ["caddy:2", {}, `caddy@${TESTED_PROXY.digest}`, `${MIRROR}@${TESTED_PROXY.digest}`],
  ["caddy:2", { "caddy:2": DIGEST }, `caddy@${DIGEST}`, `${MIRROR}@${DIGEST}`],
  ["docker.io/library/caddy:2", {}, "docker.io/library/caddy:2", `${MIRROR}:2`],
  ["caddy-l4:2", {}, "caddy-l4:2", ""],
  ["acme/caddy:2", {}, "acme/caddy:2", ""],
])("the proxy %s, with the digests %j, is pulled as %s, or else as %j", async (proxyImage, images, name, mirrored) => {
  const { scripts, done } = install([`pulled ${app} ${DIGEST}\npulled ${keyOf(name)} ${DIGEST}`], {
    proxyImage,
    images,
  });
  await done;
  expect(scripts[0]).toContain(`\n${name}\n\n${mirrored}\n`);
});

test("an app whose own image is caddy:2 gets that tag, and its proxy runs the same image", async () => {
  const spec = { image: "caddy:2", proxyImage: "caddy:2" };
  const images = await install([`pulled ${keyOf("caddy:2")} ${DIGEST}`], spec).done;
  expect(proxyOnMachine({ spec, images })).toBe(`caddy@${DIGEST}`);
});

test("a registry's fault is tried again", async () => {
  const { scripts, done } = install([
    `${PROXY_PULLED}\nfailed ${app} pull unexpected status from HEAD request: 503 Service Unavailable`,
    `${PROXY_PULLED}\npulled ${app} ${DIGEST}`,
  ]);
  expect([(await done)[IMAGE], scripts.length]).toEqual([DIGEST, 2]);
});

test("a missing image is named at once, whatever became of the other pull", async () => {
  const limit = "toomanyrequests: You have reached your pull rate limit";
  const { scripts, done } = install([`failed ${proxy} pull ${limit}\nfailed ${app} pull ${IMAGE}: not found`], {
    stderr: limit,
  });
  await expect(done).rejects.toMatchObject({ code: "image-not-found", outcome: "rejected" });
  expect(scripts).toHaveLength(1);
});

const failure = (said: string, more = {}) =>
  pullFailure({ name: IMAGE, registry: "registry.example.com", mirror: null, isLogin: false, said, ...more }, said);
const HEAD = `unknown: failed to resolve reference "${IMAGE}": unexpected status from HEAD request to https://r.test/v2/denied/manifests/404`;

test.each(
  Object.entries({
    "rejected image-not-found: .*does not exist": [
      `manifest for ${IMAGE} not found: manifest unknown`,
      `could not fetch content descriptor ${DIGEST} (application/vnd.oci.image.manifest.v1+json) from remote: not found`,
      `failed to resolve reference "${IMAGE}": ${IMAGE}: not found`,
      "error from registry: The repository with name 'shop' does not exist in the registry with id '123456789012'",
    ],
    "rejected wrong-architecture: .*another architecture": [
      "no matching manifest for linux/amd64 in the manifest list entries: no match for platform in manifest: not found",
      'image operating system "windows" cannot be used on this platform',
    ],
    "rejected login-refused: .*is private or does not exist": [
      "pull access denied for toomanyrequests, repository does not exist or may require 'docker login'",
      "pull access denied, repository does not exist or may require authorization: authorization failed: no basic auth credentials",
      `${HEAD}: 403 Forbidden`,
      "error from registry: unauthorized unauthorized",
      "error from registry: User: arn:aws:sts::1:assumed-role/ci is not authorized to perform: ecr:BatchGetImage",
    ],
    "rejected pull-failed: .*not an image that Docker can use": [
      "failed to register layer: archive/tar: invalid tar header",
    ],
    "error disk-full: ": ["failed to register layer: no space left on device"],
    "error pull-failed: .*limit on pulls": [
      "toomanyrequests: You have reached your pull rate limit",
      "error from registry: You have reached your unauthenticated pull rate limit. https://www.docker.com/increase-rate-limit",
      "error from registry: Rate exceeded",
      `${HEAD}: 429 Too Many Requests`,
    ],
    "error pull-failed: .*could not be pulled": [
      `${HEAD}: 503 Service Unavailable`,
      'received unexpected HTTP status: 502 Bad Gateway: "<h1>Page not found</h1>"',
      "error from registry: we are having a bad day",
      `could not fetch content descriptor ${DIGEST} (application/vnd.oci.image.layer.v1.tar) from remote: not found`,
      "dial tcp 192.0.2.1:443: connect: permission denied",
      `failed to prepare extraction snapshot "extract-1": parent snapshot ${DIGEST} does not exist: not found`,
      "lease does not exist: not found",
      `content digest ${DIGEST}: not found`,
      "failed to register layer: mkdir /usr/lib: permission denied",
      "dial tcp: lookup r.test on 127.0.0.53:53: no such host",
      'failed to do request: Head "https://r.test/v2/": net/http: TLS handshake timeout',
      "failed to copy: short read: expected 4030 bytes but got 401: unexpected EOF",
      "Gave up after 5 seconds without progress.",
    ],
  }).flatMap(([verdict, wordings]) => wordings.map((said) => [said, verdict])),
)("%j is %s", (said, verdict) => {
  const { outcome, code, message } = failure(said);
  expect(`${outcome} ${code}: ${message}`).toMatch(new RegExp(`^${verdict}`));
});

test("a login is refused only if the registry says so", () => {
  const login = (status: string) => failure(`login attempt failed with status: ${status}`, { isLogin: true });
  expect(login("401 Unauthorized")).toMatchObject({
    outcome: "rejected",
    message: "registry.example.com refused the login",
  });
  expect(login("502 Bad Gateway")).toMatchObject({ outcome: "error", code: "pull-failed" });
});

test("the release is not blamed if Docker Hub denies a public image", () => {
  expect(failure(`${HEAD}: 403 Forbidden`, { mirror: "public.ecr.aws" })).toMatchObject({
    outcome: "error",
    message: expect.stringContaining("public.ecr.aws did not give it either"),
  });
});

test("the release is not blamed if the default proxy is gone, and the error names the key for another", () => {
  expect(failure("manifest unknown", { name: TESTED_PROXY.name, mirror: "public.ecr.aws" })).toMatchObject({
    outcome: "error",
    hint: expect.stringContaining("proxyImage"),
  });
});

test.each(["error from registry: denied", "manifest unknown"])(
  "GHCR's %j comes with the way to grant access",
  (said) => {
    expect(failure(said, { registry: "ghcr.io" }).hint).toContain("Manage Actions access");
    expect(failure(said).hint).not.toContain("GitHub");
  },
);
