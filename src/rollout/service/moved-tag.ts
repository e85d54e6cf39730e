// Finds out whether another image has been pushed under the name that a release was pulled by, as happens with
// "latest".
import { BRIEFLY, overSsh } from "../machines/ssh.js";
import { machineContext } from "../machines/stack-context.js";
import { layersBefore } from "../model/layout.js";
import { hasService, type ServiceRelease } from "../model/service.js";
import { MACHINE, type Release } from "../model/state.js";
import type { Reader } from "../world.js";

async function digestToday(reader: Reader, release: ServiceRelease): Promise<string | null> {
  const { config, remote } = reader.world;
  const [machine] = release.machines;
  const context = await machineContext(reader, release, layersBefore(config, MACHINE));
  const image = (await config.service?.spec(context))?.image;
  if (!machine || !image || image.includes("@")) return null;
  const login = (await config.service?.login(context)) ?? null;
  return overSsh(reader, release, machine, BRIEFLY, (host, signal) => remote.digestOf(host, { image, login }, signal));
}

/**
 * Call this only for a release that today's config would build unchanged. It is false if the registry does not answer.
 * It is also false if the name now means another version's image: after a rollback, that is the image that was rolled
 * back from.
 */
export async function hasTagMoved(reader: Reader, release: Release): Promise<boolean> {
  if (!hasService(release)) return false;
  const digest = await digestToday(reader, release).catch(() => null);
  reader.signal.throwIfAborted();
  const { past, releases } = reader.state;
  const known = [...past, ...releases.map(({ version, service }) => ({ version, digests: service?.digests }))];
  const isAnothers = known.some(({ version, digests }) => version !== release.version && digests?.image === digest);
  return digest !== null && digest !== release.service.digests.image && !isAnothers;
}
