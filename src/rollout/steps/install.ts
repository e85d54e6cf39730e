// Pulling a service's images once its machines have booted, and settling which digests they are.
import { codeOf, CutoverError } from "../../contracts/errors.js";
import type { Machine } from "../../contracts/platform.js";
import type { Launch, PinnedImages, RegistryLogin, ServiceSpec } from "../../contracts/remote.js";
import { after } from "../../system/deadline.js";
import { formatDuration } from "../../system/durations.js";
import type { Observation } from "../decision/view.js";
import { machineContext, sealedService, serviceOf } from "../inputs.js";
import { faultError } from "../inspection.js";
import { canonicalJson, layersBefore } from "../layout.js";
import { dataAmong, dataOnMachine } from "../model/data.js";
import { certain, label, runOf, withRole } from "../model/queries.js";
import type { ServiceRelease } from "../model/service.js";
import { MACHINE, type Release, type ServiceRecord } from "../model/state.js";
import { change, onEach, reach } from "../reach.js";
import { sealOrWarn, unseal } from "../sealed.js";
import { DONE, type Progress, type StepContext } from "../session.js";
import { allowance, blaming, note, POLL_MS } from "./on-machine.js";

/** The user's own boot script may set up what Docker needs, and holds the package manager's lock. */
async function awaitBoot(context: StepContext, green: Release, machine: Machine, progress: Progress): Promise<void> {
  const { clock, config, remote } = context.world;
  const leftMs = after(clock, config.healthyDeadlineMs);
  for (let pauseMs = 50; ; pauseMs = Math.min(2 * pauseMs, POLL_MS)) {
    const { isBooted, doing, fault } = await reach(
      context,
      green,
      machine,
      allowance(context, progress),
      (host, signal) => remote.inspect(host, signal),
    ).catch(blaming(green));
    if (fault) throw faultError(green, fault);
    if (isBooted) return;
    const news = doing ?? "still booting";
    progress(news);
    if (leftMs() <= 0) {
      const message = `${label(green)} did not finish booting within ${formatDuration(config.healthyDeadlineMs)}: ${news}.`;
      const hint = "Let the boot script end, or raise healthyDeadline.";
      throw new CutoverError("boot-failed", message, { outcome: "rejected", hint, quotes: [news] });
    }
    await clock.sleep(pauseMs, context.signal);
  }
}

/** Today's, since a password may have changed. A rollback that lacks it has the one that its target was pulled with. */
async function loginFor(context: StepContext, green: Release): Promise<RegistryLogin | null> {
  const { config } = context.world;
  const { target } = runOf(context.state);
  const today = await config.service
    ?.login(await machineContext(context, green, layersBefore(config, MACHINE)))
    .catch((error: unknown) => {
      if (!target) throw error;
    });
  const own = !today && target ? await unseal(context, target.id, "login") : null;
  const login = today ?? (own instanceof CutoverError ? null : own);
  if (login) await sealOrWarn(context, green, "login", login);
  return login;
}

const IMAGE_KEYS = ["image", "proxyImage"] as const;

export function pinsFor(spec: ServiceSpec, digests: ServiceRecord["digests"]): PinnedImages {
  return Object.fromEntries(IMAGE_KEYS.flatMap((key) => (digests[key] ? [[spec[key], digests[key]]] : [])));
}

export function digestsOf(spec: ServiceSpec, images: PinnedImages): ServiceRecord["digests"] {
  return Object.fromEntries(IMAGE_KEYS.flatMap((key) => (images[spec[key]] ? [[key, images[spec[key]]]] : [])));
}

/** What the release that a rollback restores ran. With `--current-config`, not an image that is known to have another name now. */
async function restoredPins(context: StepContext, spec: ServiceSpec): Promise<PinnedImages> {
  const { target, options } = runOf(context.state);
  const { digests = {} } = target ?? {};
  const then = target && options.currentConfig ? await sealedService(context, target) : undefined;
  const kept = IMAGE_KEYS.filter((key) => (then ?? spec)[key] === spec[key]);
  return pinsFor(spec, Object.fromEntries(kept.map((key) => [key, digests[key]])));
}

/** With `--current-config`, an image whose digest has left the registry is pulled by its name. The proxy's is tried so first. */
async function pullWith(
  { state, world }: StepContext,
  spec: ServiceSpec,
  pins: PinnedImages,
  pull: (pins: PinnedImages) => Promise<PinnedImages[]>,
): Promise<PinnedImages[]> {
  const { options } = runOf(state);
  const { [spec.image]: own, [spec.proxyImage]: proxy } = pins;
  const orElse = (first: Promise<PinnedImages[]>, fewer: PinnedImages): Promise<PinnedImages[]> =>
    first.catch((error: unknown) => {
      if (!options.currentConfig || codeOf(error) !== "image-not-found") throw error;
      return pull(fewer);
    });
  const withProxy = proxy ? orElse(pull(pins), own ? { [spec.image]: own } : {}) : pull(pins);
  const pulled = await (own ? orElse(withProxy, {}) : withProxy);
  const digest = pulled[0]?.[spec.image];
  if (!own || digest === own) return pulled;
  const live = withRole(state, "live");
  const news = `The image that ran is no longer in the registry, and ${spec.image} now stands for`;
  if (live && digest === live.service?.digests.image)
    throw new CutoverError("image-not-found", `${news} that of ${label(live)}.`, { outcome: "rejected" });
  world.emit({ type: "warning", message: `${news} another, which is used in its place.` });
  return pulled;
}

/** The earliest that an image can be asked: the runner may have no way to its registry. */
async function assertNoVolumes(
  context: StepContext,
  green: ServiceRelease,
  pulled: Pick<Launch, "spec" | "images">,
): Promise<void> {
  const { config, remote } = context.world;
  const launch = { ...pulled, version: certain(green.version, "version"), issuer: green.service.issuer };
  const within = { limitMs: config.healthyDeadlineMs };
  const volumes = await reach(context, green, certain(green.machines[0], "machine"), within, (host, signal) =>
    remote.volumesOf(host, launch, signal),
  ).catch(blaming(green));
  const data = dataAmong([{ volumes, databases: [] }], config.service?.scratch);
  if (data.length === 0) return;
  const message = `The image of ${label(green)} declares a volume at ${data.join(", ")}. What the app stored there would be lost with its machine.`;
  throw dataOnMachine(message, data, "rejected");
}

/** All pull at once. The first machine settles what a tag stands for, unless the release that a rollback restores has. */
export function install(context: StepContext, green: ServiceRelease): Promise<Observation> {
  const { session, world } = context;
  return session.step("install", `Pull the image of ${label(green)}`, async (progress) => {
    const spec = await serviceOf(context, green);
    const login = await loginFor(context, green);
    const order = { spec, login, onProgress: progress };
    const pull = async (machine: Machine, images: PinnedImages): Promise<PinnedImages> => {
      await awaitBoot(context, green, machine, progress);
      return change(context, green, machine, allowance(context, progress), (host, signal) =>
        world.remote.install(host, { ...order, images }, signal),
      ).catch(blaming(green));
    };
    const pulled = await pullWith(context, spec, await restoredPins(context, spec), (pins) =>
      onEach(green, (machine) => pull(machine, pins)),
    );
    const images = certain(pulled[0], "machine");
    const behind = green.machines.filter((_, index) => canonicalJson(pulled[index]) !== canonicalJson(images));
    await onEach({ ...green, machines: behind }, (machine) => pull(machine, images));
    if (runOf(context.state).command !== "rollback") await assertNoVolumes(context, green, { spec, images });
    await note(context, green, { stage: "installed", digests: digestsOf(spec, images) });
    return [DONE, images[spec.image]];
  });
}

/** A run that was stored in format 2 may have ended its pull before the proxy's digest was known. This finishes that pull. */
export async function withProxyPulled(
  context: StepContext,
  green: ServiceRelease,
  { spec, images }: Launch,
  onProgress: Progress,
): Promise<PinnedImages> {
  if (images[spec.proxyImage]) return images;
  const order = { spec, images, login: await loginFor(context, green), onProgress };
  return change(context, green, certain(green.machines[0], "machine"), allowance(context, onProgress), (host, signal) =>
    context.world.remote.install(host, order, signal),
  ).catch(blaming(green));
}
