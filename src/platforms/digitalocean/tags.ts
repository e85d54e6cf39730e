// A droplet's tags are plain words, which take no dots and are compared without case.
import type { TaggedMachine } from "../../contracts/platform.js";

export const TAG_PREFIX = "cutover-";
const ID_TAG = `${TAG_PREFIX}environment-id:`;
const RELEASE_TAG = `${TAG_PREFIX}release:`;

export interface Names {
  app: string;
  environment: string;
}

/** An underscore starts each escape, so different names never share a spelling: "My_app.io" is "_my__app_-io". */
function encode(name: string): string {
  return name.replace(/[A-Z_.]/g, (character) => `_${character === "." ? "-" : character.toLowerCase()}`);
}

/** It names the app too, because a query takes only one tag. */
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
export function readTags(names: Names, droplet: { id: string; tags: string[] }): TaggedMachine | null {
  const tags = droplet.tags.map((tag) => tag.toLowerCase());
  const only = (prefix: string): string | undefined => {
    const [first, second] = tags.filter((tag) => tag.startsWith(prefix));
    return second === undefined ? first?.slice(prefix.length) : undefined;
  };
  const [environmentId, release] = [only(ID_TAG), only(RELEASE_TAG)];
  if (!tags.includes(environmentTag(names)) || !environmentId || !release) return null;
  return { id: droplet.id, environmentId, release };
}
