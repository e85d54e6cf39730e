// Each way in which a pull fails, on a real Docker. cutover's calls run straight on one guest, without SSH.
import type { Host, PullOrder } from "../../src/contracts/remote.js";
import { imageCalls, nameProxy, proxyOnMachine } from "../../src/remote/images.js";
import { TESTED_PROXY } from "../../src/remote/proxy-image.js";
import { Runner } from "../../src/remote/runner.js";
import { until } from "../support/until.js";
import type { Bed } from "./bed/bed.js";
import { HUB_LIMIT, startFaultyRegistry, type Fault } from "./bed/faulty-registry.js";
import type { Guest } from "./bed/guest.js";
import { IMAGE } from "./shop.js";

const FAULTS: Record<string, Fault> = {
  unavailable: { with: 503, body: "<h1>Access denied or page not found</h1>" },
  ownWords: { at: "/blobs/", with: 500, body: { code: "UNKNOWN", message: "we are having a bad day" } },
  reset: { with: "reset" },
  limit: HUB_LIMIT,
  layerLimit: { ...HUB_LIMIT, at: "/blobs/" },
  forbidden: { with: 403, body: { code: "DENIED", message: "requested access to the resource is denied" } },
};

const DOWN = /^error pull-failed after 3: .* could not be pulled from /;
const LIMITED = /^error pull-failed after 3: .* its limit on pulls has been reached/;

/** A `prepare` that has given way leaves its pull running on the machine. */
async function expectNoWaitForStock(guest: Guest, hangingRegistry: string): Promise<void> {
  const [host, { signal }] = [{ release: "spare", machine: guest.id } as Host, new AbortController()];
  const [prepare, rollback] = [0, 1].map(() => new Runner({ run: (_, text) => guest.attempt(text) }));
  const images = [{ image: `${hangingRegistry}/unpulled:v1`, digest: `sha256:${"1".repeat(64)}` }];
  const isPulling = async () => (await guest.attempt("ls /run/cutover-pull/*/log")).code === 0;
  await prepare.claim(host, signal);
  imageCalls(prepare, async () => null)
    .stock(host, { proxyImage: null, images, login: null, onProgress() {} }, signal)
    .catch(() => undefined);
  await until("the spare pulls", isPulling);

  const order = { spec: { image: `${IMAGE}:v1`, proxyImage: `${IMAGE}:v1` }, images: {}, login: null, onProgress() {} };
  let isPulled = false;
  rollback
    .claim(host, signal)
    .then(() => imageCalls(rollback, async () => null).install(host, order as PullOrder, signal))
    .then(
      () => (isPulled = true),
      () => undefined,
    );
  await until("the release's own image is pulled", () => isPulled, 30_000);
  expect(await isPulling()).toBe(true);
}

export async function expectPullsToBeJudged(bed: Bed, system: "current" | "debian-12"): Promise<void> {
  const fronts: Awaited<ReturnType<typeof startFaultyRegistry>>[] = [];
  async function failing(fault: Fault | null) {
    const front = Object.assign(await startFaultyRegistry(bed), { fault });
    fronts.push(front);
    return front;
  }
  const hub = await failing(null);
  Object.assign(bed.nextDisk, { system, files: hub.asDockerHub });
  const { registry } = bed;
  await Promise.all([
    registry.push(`${IMAGE}:v1`),
    registry.push(`${IMAGE}:arm`, { architecture: "arm64" }),
    registry.push(`${registry.private}/shop:v1`),
    registry.push(`${registry.open}/unpulled:v1`, { build: "unpulled" }),
  ]);
  await registry.pushIndex(`${IMAGE}:only-arm`, "arm", "arm64");
  const guest = await bed.boot("#!/bin/sh\nmkdir -p /etc/cutover\n");
  await guest.booted();

  let releases = 0;
  /** Without `proxyImage`, the image is the only one that is pulled. */
  async function pull(image: string, { proxyImage = image, images = {}, login = null, afterTry = () => {} } = {}) {
    let tries = 0;
    const attemptChange = (_, text: string) => guest.attempt(text).finally(() => (tries++, afterTry()));
    const order = { spec: { image, proxyImage }, images, login: login && { image, ...login }, onProgress() {} };
    return imageCalls({ attemptChange }, async () => null)
      .install({ release: `r${++releases}` } as Host, order as PullOrder, new AbortController().signal)
      .then(
        (pulled) => `pulled after ${tries}: ${pulled[proxyImage]}`,
        ({ outcome, code, message, diagnostics }) => `${outcome} ${code} after ${tries}: ${message}\n${diagnostics}`,
      );
  }

  try {
    // One at a time, because Docker lets pulls of the same layer share their fate.
    const seen: Record<string, string> = {};
    const ofLayers = Object.entries(FAULTS).filter(([, { at }]) => at);
    const through = async (fault: Fault) => pull(`${(await failing(fault)).name}/unpulled:v1`);
    const inTurn = async () => {
      for (const [name, fault] of ofLayers) seen[name] = await through(fault);
    };
    const passing = await failing(FAULTS.unavailable);
    const gone = await failing(null);
    gone.stop();
    const noLogins = await failing({ at: "/v2/", with: 502 });
    const cases = {
      ...Object.fromEntries(Object.entries(FAULTS).flatMap(([name, one]) => (one.at ? [] : [[name, through(one)]]))),
      refused: pull(`${gone.name}/shop:v1`),
      loginDown: pull(`${noLogins.name}/shop:v1`, { login: registry.login }),
      noTag: pull(`${IMAGE}:1.503.0`),
      noDigest: pull(`${IMAGE}:v1`, { images: { [`${IMAGE}:v1`]: `sha256:${"0".repeat(64)}` } }),
      noLogin: pull(`${registry.private}/shop:v1`),
      wrongLogin: pull(`${registry.private}/shop:v1`, { login: { username: "deployer", password: "wrong" } }),
      noPlatform: pull(`${IMAGE}:only-arm`),
    };
    await Promise.all([inTurn(), ...Object.entries(cases).map(async ([name, done]) => (seen[name] = await done))]);
    seen.otherPlatform = await pull(`${IMAGE}:arm`);
    seen.passing = await pull(`${passing.name}/shop:v1`, { afterTry: () => void (passing.fault = null) });
    const { username, password } = registry.login;
    seen.lineEnd = await pull(`${registry.private}/shop:v1`, { login: { username, password: `${password}\r\n` } });
    seen.tidiedLogin = await pull(`${registry.private}/shop:v1`, { login: { username: `${username} `, password } });

    expect(seen).toEqual({
      ...Object.fromEntries(
        ["unavailable", "ownWords", "reset", "refused", "loginDown"].map((name) => [name, expect.stringMatching(DOWN)]),
      ),
      limit: expect.stringMatching(LIMITED),
      layerLimit: expect.stringMatching(LIMITED),
      forbidden: expect.stringMatching(/^rejected login-refused after 1: .* is private or does not exist/),
      noLogin: expect.stringMatching(/^rejected login-refused after 1: .* is private or does not exist/),
      wrongLogin: expect.stringMatching(/^rejected login-refused after 1: .* refused the login/),
      noTag: expect.stringMatching(/^rejected image-not-found after 1/),
      noDigest: expect.stringMatching(/^rejected image-not-found after 1/),
      noPlatform: expect.stringMatching(/^rejected wrong-architecture after 1/),
      otherPlatform: expect.stringMatching(/^rejected wrong-architecture after 1/),
      passing: expect.stringMatching(/^pulled after 2: sha256:/),
      lineEnd: expect.stringMatching(/^pulled after 1: sha256:/),
      tidiedLogin: expect.stringMatching(/^pulled after 1: sha256:/),
    });

    const launch = {
      spec: { image: `${IMAGE}:v1`, proxyImage: "caddy:2" },
      images: { "caddy:2": TESTED_PROXY.digest },
    };
    const proxy = (images = {}) => pull(`${IMAGE}:v1`, { proxyImage: "caddy:2", images });
    const names = () => guest.exec("docker images --digests --format '{{.Repository}}' | grep caddy | sort -u");

    hub.fault = { with: "hang" };
    expect(await proxy()).toBe(`pulled after 1: ${TESTED_PROXY.digest}`);
    expect(await names()).toBe("public.ecr.aws/docker/library/caddy\n");
    const version = await guest.exec(
      `docker run --rm --pull never --network none ${proxyOnMachine(launch)} caddy version`,
    );
    expect(TESTED_PROXY.name).toBe(`caddy:${/^v(\S+)/.exec(version)[1]}-alpine`);

    // A rebuild keeps the digest that ran.
    hub.fault = HUB_LIMIT;
    const earlier = { "caddy:2": registry.proxyDigest };
    expect(await proxy(earlier)).toBe(`pulled after 1: ${registry.proxyDigest}`);
    expect(await proxy({ "caddy:2": `sha256:${"0".repeat(64)}` })).toMatch(
      /^error pull-failed after 3: .*public.ecr.aws/,
    );

    // The last release pulled by the tag, and gave the image no other name.
    hub.fault = null;
    const local = proxyOnMachine({ ...launch, images: earlier });
    await guest.exec(`docker rmi ${local} && docker pull caddy:2`);
    await guest.exec(`${nameProxy({ ...launch, images: earlier })}docker image inspect ${local}`);

    await expectNoWaitForStock(guest, (await failing({ with: "hang" })).name);
  } finally {
    for (const front of fronts) front.stop();
  }
}
