import type { Filter, Tag } from "@aws-sdk/client-ec2";

export interface Owner {
  app: string;
  environment: string;
  environmentId?: string;
  release?: string;
}

const KEYS = {
  app: "cutover:app",
  environment: "cutover:environment",
  environmentId: "cutover:environment-id",
  release: "cutover:release",
} as const;

export function tagsOf(owner: Owner): Record<string, string> {
  const tags: Record<string, string> = {};
  for (const [field, key] of Object.entries(KEYS)) {
    const value = owner[field as keyof Owner];
    if (value !== undefined) tags[key] = value;
  }
  return tags;
}

export function filtersFor(owner: Owner): Filter[] {
  return Object.entries(tagsOf(owner)).map(([key, value]) => ({ Name: `tag:${key}`, Values: [value] }));
}

export function tagValue(tags: Tag[] | undefined, field: keyof Owner): string | undefined {
  return tags?.find((tag) => tag.Key === KEYS[field])?.Value;
}

export function belongsTo(owner: Owner, tags: Tag[] = []): boolean {
  return Object.entries(tagsOf(owner)).every(([key, value]) => tags.some((it) => it.Key === key && it.Value === value));
}
