// Getting Docker and a release's images onto a machine.
import pRetry from "p-retry";
import * as z from "zod";
import { hasCode, messageOf, OutsideFault } from "../contracts/errors.js";
import type { Host, Launch, PinnedImages, PullOrder, RegistryLogin, Remote } from "../contracts/remote.js";
import { parseJson } from "../system/attempts.js";
import { sha256 } from "../system/sha256.js";
import { installFailure } from "./install-failures.js";
import { LOCAL_PROXY, localProxy, mirroredProxy, shownName, withTestedProxy, type Images } from "./proxy-image.js";
import { pullFailure, wrongArchitecture } from "./pull-failures.js";
import { scriptFailure, type Runner } from "./runner.js";
import { escaped, lines, linesAfter, script, writeFiles } from "./script.js";
import INSTALL_DOCKER from "./scripts/install-docker.sh" with { type: "text" };
import PULL_IMAGES from "./scripts/pull-images.sh" with { type: "text" };
import REGISTRY_DIGEST from "./scripts/registry-digest.sh" with { type: "text" };
import TAG_IMAGE from "./scripts/tag-image.sh" with { type: "text" };
import UNLOCK from "./scripts/unlock.sh" with { type: "text" };
import type { Reply } from "./ssh-process.js";

type Login = Omit<RegistryLogin, "image">;

/** The login for a registry that the cloud's own credentials open. Null for any other. */
export type CloudLogin = (registry: string, signal: AbortSignal) => Promise<Login | null>;

interface Pull {
  /** The image as the config names it. */
  image: string;
  /** The image as Docker is asked for it, which is by its digest if that is known. */
  name: string;
  /** Its name in a second registry, which is asked if the first fails. */
  mirrored: string | null;
  /** The machine remembers a finished pull by this. */
  key: string;
  login: Login | null;
}

const DIGEST = /^sha256:[\da-f]{64}$/m;

/** Lists the app's images that a spare has pulled. start-service.sh removes those that the release does not run. */
const STOCKED = "/etc/cutover/stocked";

/** Three tries, 1 and 2 seconds apart. */
const RETRIES = { retries: 2, minTimeout: 1000 };

/** How long a registry may be silent in the first try, if there is another to ask. Each further try allows three times as long. */
const ANSWER_SECONDS = 5;
const STALL_SECONDS = 30;

const imageDescription = z.object({ Architecture: z.string() });
const engineVersion = z.object({ Arch: z.string() });

/** Undefined for Docker Hub. */
function registryOf(image: string): string | undefined {
  return /^(localhost|[^/]*[.:][^/]*)\//.exec(image)?.[1]?.replace(/^(index\.)?docker\.io$/, "") || undefined;
}

/** Turns "registry/name:tag" into "registry/name@sha256:…", if the digest is known. */
export function pinned(name: string, images: PinnedImages): string {
  return images[name] ? `${name.replace(/@.*/, "").replace(/:[^/]*$/, "")}@${images[name]}` : name;
}

/** The name by which a machine has the proxy's image. */
export function proxyOnMachine({ spec, images }: Launch): string {
  return localProxy(spec, images) ?? pinned(spec.proxyImage, images);
}

/** A pull gives the image that name. This is for a run that was journalled in format 2, whose pull did not. */
export function nameProxy({ spec, images }: Launch): string {
  const name = localProxy(spec, images);
  return name === null ? "" : script(TAG_IMAGE, { image: pinned(spec.proxyImage, images), new_name: name });
}

function pullImages(pulls: Pull[], attempt: number): string {
  const values = pulls.flatMap(({ key, name, mirrored, login }) => [
    key,
    name,
    registryOf(name) ?? "",
    mirrored ?? "",
    escaped(login?.username ?? ""),
    escaped(login?.password ?? ""),
  ]);
  const factor = 3 ** (attempt - 1);
  const limits = { answer_seconds: ANSWER_SECONDS * factor, stall_seconds: STALL_SECONDS * factor };
  return script(PULL_IMAGES, { local_name: LOCAL_PROXY, ...limits }, lines(values));
}

/** Docker's version as JSON. Throws if Docker could not be installed. */
function engineOf({ stdout, stderr }: Reply): string {
  const [engine] = linesAfter("engine", stdout);
  if (engine === undefined) throw installFailure(stderr);
  return engine;
}

/** Throws unless the image was pulled, and is built for the machine's processor. */
function digestOfPull({ key, name, mirrored }: Pull, reply: Reply): string {
  const { stdout, stderr } = reply;
  const engine = engineOf(reply);
  const [digest = ""] = linesAfter(`pulled ${key}`, stdout);
  if (!DIGEST.test(digest)) {
    const [stage, ...words] = linesAfter(`failed ${key}`, stdout)[0]?.split(" ") ?? [];
    if (stage === undefined) throw scriptFailure(`pulling ${name}`, stderr);
    const registries = { registry: registryOf(name) ?? "Docker Hub", mirror: mirrored && registryOf(mirrored) };
    const said = words.join(" ").trim() || stderr;
    throw pullFailure({ name: shownName(name), ...registries, isLogin: stage === "login", said }, stderr);
  }
  const machine = engineVersion.parse(parseJson(engine)).Arch;
  // A proxy that an earlier cutover pulled has another name, and is not described. That cutover had checked it.
  const builtFor = imageDescription.safeParse(parseJson(linesAfter(`image ${key}`, stdout)[0] ?? "")).data
    ?.Architecture;
  if (builtFor !== undefined && builtFor !== machine) throw wrongArchitecture(name, builtFor, machine);
  return digest;
}

const mayPass = ({ error }: { error: Error }): boolean =>
  error instanceof OutsideFault && hasCode(error, "pull-failed");

export function imageCalls(runner: Runner, cloudLogin: CloudLogin): Pick<Remote, "install" | "stock" | "digestOf"> {
  async function loginFor(image: string, given: RegistryLogin | null, signal: AbortSignal): Promise<Login | null> {
    const registry = registryOf(image);
    // A password that was read from a file or a command often has a line end, which `docker login` drops too.
    if (given && registryOf(given.image) === registry)
      return { username: given.username, password: given.password.replace(/\r?\n?$/, "") };
    return registry === undefined ? null : cloudLogin(registry, signal);
  }

  /** `purpose` goes into each key, so that a pull for one purpose never counts as done for another. */
  function pullsFor(
    purpose: string,
    { spec, images, login }: Pick<PullOrder, "images" | "login"> & { spec: Images },
    signal: AbortSignal,
  ): Promise<Pull[]> {
    return Promise.all(
      [...new Set([spec.image, spec.proxyImage])].filter(Boolean).map(async (image): Promise<Pull> => {
        const name = pinned(image, withTestedProxy(spec, images));
        const mirrored = image === spec.proxyImage ? mirroredProxy(spec, name) : null;
        const key = sha256(`${purpose} ${name}`);
        return { image, name, mirrored, key, login: await loginFor(image, login, signal) };
      }),
    );
  }

  function installAndPull(
    host: Host,
    pulls: Pull[],
    { attempt, onProgress, before = "" }: Pick<PullOrder, "onProgress"> & { attempt: number; before?: string },
    signal: AbortSignal,
  ): Promise<Reply> {
    const onOutput = (text: string): void =>
      text.match(/^(Installing|Pulling|Waiting) .*/gm)?.forEach((line) => onProgress(line));
    return runner.attemptChange(host, script(INSTALL_DOCKER) + before + pullImages(pulls, attempt), {
      signal,
      onOutput,
    });
  }

  return {
    async install(host, order, signal) {
      const pulls = await pullsFor(host.release, order, signal);
      const tryAll = async (attempt: number): Promise<PinnedImages> => {
        const reply = await installAndPull(host, pulls, { ...order, attempt }, signal);
        return Object.fromEntries(pulls.map((pull) => [pull.image, digestOfPull(pull, reply)]));
      };
      return pRetry(tryAll, { ...RETRIES, signal, shouldRetry: mayPass });
    },

    // The releases' images are pulled one after another, since they share layers.
    async stock(host, { proxyImage, images, login, onProgress }, signal) {
      const names = images.map(({ image, digest }) => pinned(image, { [image]: digest }));
      // These pulls go on after a `prepare` has given way. The run that takes the spare must not have to wait for them.
      const before = writeFiles({ [STOCKED]: lines(names) }) + script(UNLOCK);
      const failures: string[] = [];
      const note = (error: unknown): never[] => {
        failures.push(messageOf(error));
        return [];
      };
      for (const [index, image] of (names.length > 0 ? names : [""]).entries()) {
        const spec = { image, proxyImage: (index === 0 && proxyImage) || "" };
        const pulls = await pullsFor("spare", { spec, images: {}, login }, signal).catch(note);
        const reply = await installAndPull(host, pulls, { onProgress, attempt: 1, before }, signal);
        engineOf(reply);
        for (const pull of pulls) {
          try {
            digestOfPull(pull, reply);
          } catch (error) {
            note(error);
          }
        }
      }
      return failures;
    },

    // The machine asks the registry, because the runner may have no way to reach it.
    async digestOf(host, { image, login: given }, signal) {
      const login = await loginFor(image, given, signal);
      const auth = JSON.stringify({ username: login?.username, password: login?.password });
      const { stdout } = await runner.attempt(host, script(REGISTRY_DIGEST, { image }, auth), { signal });
      return DIGEST.exec(stdout)?.[0] ?? null;
    },
  };
}
