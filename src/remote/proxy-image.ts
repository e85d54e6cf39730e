// Which image the proxy runs, where a machine can get it, and what it is called there.
import { DEFAULT_PROXY_IMAGE, type PinnedImages, type ServiceSpec } from "../contracts/remote.js";

/**
 * What the default stands for: the version of Caddy that the tests run, by the digest of its index for all processors.
 * The default keeps its name in the spec, so that a newer version here replaces no machine. Caddy 2.11.4 drops request
 * headers that have an underscore in their name.
 */
export const TESTED_PROXY = {
  name: "caddy:2.11.2-alpine",
  digest: "sha256:834468128c7696cec0ceea6172f7d692daf645ae51983ca76e39da54a97c570d",
};

/** Amazon's copy of Docker Hub's official image. It has the same digests, and needs no login. */
const MIRROR = "public.ecr.aws/docker/library/caddy";

const OFFICIAL = /^(?:(?:index\.)?docker\.io\/)?(?:library\/)?caddy(?=[:@]|$)/;

/** A machine tags the official image with this name and its digest, because machines may get it from different registries. */
export const LOCAL_PROXY = "cutover.invalid/proxy";

export type Images = Pick<ServiceSpec, "image" | "proxyImage">;

/** An image that is also the app's is pulled as the app's. */
function isOfficial({ image, proxyImage }: Images): boolean {
  return proxyImage !== image && OFFICIAL.test(proxyImage);
}

/** A release that has a digest for its proxy keeps it. */
export function withTestedProxy(spec: Images, images: PinnedImages): PinnedImages {
  const isDefault = isOfficial(spec) && spec.proxyImage === DEFAULT_PROXY_IMAGE;
  return isDefault ? { [spec.proxyImage]: TESTED_PROXY.digest, ...images } : images;
}

/** The proxy's image, which Docker Hub knows as `name`, in the second registry. Null if it is only in one. */
export function mirroredProxy(spec: Images, name: string): string | null {
  return isOfficial(spec) ? name.replace(OFFICIAL, MIRROR) : null;
}

/** Null for an image that keeps its registry's name. */
export function localProxy(spec: Images, images: PinnedImages): string | null {
  const digest = images[spec.proxyImage];
  return digest && isOfficial(spec) ? `${LOCAL_PROXY}:${digest.replace("sha256:", "")}` : null;
}

/** An image's name for a message. A digest alone would not say which version the default is. */
export function shownName(name: string): string {
  return name === `caddy@${TESTED_PROXY.digest}` ? TESTED_PROXY.name : name;
}
