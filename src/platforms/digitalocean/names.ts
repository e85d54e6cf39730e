// The tags and names by which cutover finds its droplets and firewalls again.
import { TAG_PREFIX } from "../../config/platforms/digitalocean.js";
import type { PlatformContext, TaggedMachine } from "../../contracts/platform.js";
import type { Droplet } from "./api.js";

const LONGEST_HOSTNAME = 63;
const ID_TAG = `${TAG_PREFIX}environment-id:`;
export const RELEASE_TAG = `${TAG_PREFIX}release:`;

export type Names = Pick<PlatformContext, "app" | "environment">;

/**
 * A tag takes no dots and is compared without case, so those are escaped. An underscore starts each escape, so that
 * different names never share a spelling: "My_app.io" is "_my__app_-io".
 */
function encode(name: string): string {
  return name.replace(/[A-Z_.]/g, (character) => `_${character === "." ? "-" : character.toLowerCase()}`);
}

/** The tag names the app too, because a query takes only one tag. */
export function environmentTag({ app, environment }: Names): string {
  return `${TAG_PREFIX}environment:${encode(app)}:${encode(environment)}`;
}

export function releaseTags(names: Names, environmentId: string, release: string): string[] {
  return [
    `${TAG_PREFIX}app:${encode(names.app)}`,
    environmentTag(names),
    ID_TAG + environmentId,
    RELEASE_TAG + release,
  ];
}

/** Null unless the tags name this app and environment, exactly one environment id and exactly one release. */
export function readTags(names: Names, droplet: Droplet): TaggedMachine | null {
  const tags = droplet.tags.map((tag) => tag.toLowerCase());
  const only = (prefix: string): string | undefined => {
    const [first, second] = tags.filter((tag) => tag.startsWith(prefix));
    return second === undefined ? first?.slice(prefix.length) : undefined;
  };
  const [environmentId, release] = [only(ID_TAG), only(RELEASE_TAG)];
  if (!tags.includes(environmentTag(names)) || !environmentId || !release) return null;
  return { id: droplet.id, environmentId, release };
}

/** The name becomes the droplet's hostname, which takes no underscore. */
export function dropletName({ app, environment }: Names, release: string, room = 0): string {
  const stem = `${app}-${environment}`.slice(0, LONGEST_HOSTNAME - release.length - 1 - room);
  return `${stem}-${release}`.replace(/[^a-z\d]+/gi, "-");
}

/** A firewall cannot be tagged, so its name has to tell it from every other. */
export function firewallName(names: Names, environmentId: string, release: string): string {
  return `cutover-${dropletName(names, release)}-${environmentId}`;
}
