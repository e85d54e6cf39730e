// The tags by which cutover finds its resources again, and tells them from other people's.
import type { Filter, Instance, Tag } from "@aws-sdk/client-ec2";
import type { TaggedMachine } from "../../contracts/platform.js";

/** What a resource's tags must say for it to count as ours. */
export interface Owner {
  app: string;
  environment: string;
  environmentId?: string;
  release?: string;
}

const TAG_KEYS = {
  app: "cutover:app",
  environment: "cutover:environment",
  environmentId: "cutover:environment-id",
  release: "cutover:release",
} as const;

export function tagsOf(owner: Owner): Record<string, string> {
  const tags: Record<string, string> = {};
  for (const [field, key] of Object.entries(TAG_KEYS)) {
    const value = owner[field as keyof Owner];
    if (value !== undefined) tags[key] = value;
  }
  return tags;
}

export function filtersFor(owner: Owner): Filter[] {
  return Object.entries(tagsOf(owner)).map(([key, value]) => ({ Name: `tag:${key}`, Values: [value] }));
}

function tagValue(tags: Tag[] | undefined, field: keyof Owner): string | undefined {
  return tags?.find((tag) => tag.Key === TAG_KEYS[field])?.Value;
}

export function belongsTo(owner: Owner, tags: Tag[] = []): boolean {
  return Object.entries(tagsOf(owner)).every(([key, value]) => tags.some((it) => it.Key === key && it.Value === value));
}

export function readTags(owner: Owner, { InstanceId: id, Tags: tags }: Instance): TaggedMachine | null {
  const [environmentId, release] = [tagValue(tags, "environmentId"), tagValue(tags, "release")];
  return id && environmentId && release && belongsTo(owner, tags) ? { id, environmentId, release } : null;
}
